---
{
  "apiVersion": "apiextensions.k8s.io/v1",
  "kind": "CustomResourceDefinition",
  "metadata": {
    "name": "applications.stokehold.dev"
  },
  "spec": {
    "group": "stokehold.dev",
    "names": {
      "categories": [
        "stokehold"
      ],
      "kind": "Application",
      "plural": "applications",
      "shortNames": [
        "stokeapp"
      ]
    },
    "scope": "Namespaced",
    "versions": [
      {
        "additionalPrinterColumns": [
          {
            "jsonPath": ".status.state",
            "name": "State",
            "priority": 0,
            "type": "string"
          },
          {
            "jsonPath": ".status.application",
            "name": "Id",
            "priority": 0,
            "type": "string"
          },
          {
            "jsonPath": ".status.queue",
            "name": "Queue",
            "priority": 0,
            "type": "string"
          },
          {
            "jsonPath": ".status.reason",
            "name": "Reason",
            "priority": 1,
            "type": "string"
          },
          {
            "jsonPath": ".metadata.creationTimestamp",
            "name": "Age",
            "type": "date"
          }
        ],
        "name": "v1",
        "schema": {
          "openAPIV3Schema": {
            "properties": {
              "spec": {
                "description": "An application as it is submitted. Every field is optional.",
                "properties": {
                  "args": {
                    "items": {
                      "x-kubernetes-preserve-unknown-fields": true
                    },
                    "type": "array"
                  },
                  "artifact": {
                    "description": "The program, as `POST /api/v1/artifacts` named it.",
                    "type": "string"
                  },
                  "conf": {
                    "additionalProperties": {
                      "type": "string"
                    },
                    "description": "Settings for the runtime: system properties for a jar, or Spark's own.",
                    "type": "object"
                  },
                  "driver": {
                    "description": "The size and place of a driver or of each executor.",
                    "properties": {
                      "annotations": {
                        "additionalProperties": {
                          "type": "string"
                        },
                        "description": "For its pod.",
                        "type": "object"
                      },
                      "cpu": {
                        "x-kubernetes-preserve-unknown-fields": true
                      },
                      "disk": {
                        "description": "How much its files and its scratch folder may take. By default there is no limit, and nothing is booked.",
                        "x-kubernetes-preserve-unknown-fields": true
                      },
                      "extended": {
                        "additionalProperties": {
                          "type": "integer"
                        },
                        "description": "Counts by names such as `nvidia.com/gpu`.",
                        "type": "object"
                      },
                      "labels": {
                        "additionalProperties": {
                          "type": "string"
                        },
                        "description": "For its pod.",
                        "type": "object"
                      },
                      "memory": {
                        "x-kubernetes-preserve-unknown-fields": true
                      },
                      "nodeSelector": {
                        "additionalProperties": {
                          "type": "string"
                        },
                        "description": "Labels that its node must have.",
                        "type": "object"
                      },
                      "tolerations": {
                        "items": {
                          "description": "Lets a pod onto tainted nodes, exactly as in Kubernetes.",
                          "properties": {
                            "effect": {
                              "description": "Every effect by default.",
                              "type": "string"
                            },
                            "key": {
                              "description": "Empty, with the operator `Exists`, for every key.",
                              "type": "string"
                            },
                            "operator": {
                              "type": "string"
                            },
                            "tolerationSeconds": {
                              "type": "integer"
                            },
                            "value": {
                              "type": "string"
                            }
                          },
                          "type": "object",
                          "x-kubernetes-preserve-unknown-fields": true
                        },
                        "type": "array"
                      }
                    },
                    "type": "object",
                    "x-kubernetes-preserve-unknown-fields": true
                  },
                  "env": {
                    "additionalProperties": {
                      "x-kubernetes-preserve-unknown-fields": true
                    },
                    "type": "object"
                  },
                  "executor": {
                    "description": "The size and place of a driver or of each executor.",
                    "properties": {
                      "annotations": {
                        "additionalProperties": {
                          "type": "string"
                        },
                        "description": "For its pod.",
                        "type": "object"
                      },
                      "cpu": {
                        "x-kubernetes-preserve-unknown-fields": true
                      },
                      "disk": {
                        "description": "How much its files and its scratch folder may take. By default there is no limit, and nothing is booked.",
                        "x-kubernetes-preserve-unknown-fields": true
                      },
                      "extended": {
                        "additionalProperties": {
                          "type": "integer"
                        },
                        "description": "Counts by names such as `nvidia.com/gpu`.",
                        "type": "object"
                      },
                      "labels": {
                        "additionalProperties": {
                          "type": "string"
                        },
                        "description": "For its pod.",
                        "type": "object"
                      },
                      "memory": {
                        "x-kubernetes-preserve-unknown-fields": true
                      },
                      "nodeSelector": {
                        "additionalProperties": {
                          "type": "string"
                        },
                        "description": "Labels that its node must have.",
                        "type": "object"
                      },
                      "tolerations": {
                        "items": {
                          "description": "Lets a pod onto tainted nodes, exactly as in Kubernetes.",
                          "properties": {
                            "effect": {
                              "description": "Every effect by default.",
                              "type": "string"
                            },
                            "key": {
                              "description": "Empty, with the operator `Exists`, for every key.",
                              "type": "string"
                            },
                            "operator": {
                              "type": "string"
                            },
                            "tolerationSeconds": {
                              "type": "integer"
                            },
                            "value": {
                              "type": "string"
                            }
                          },
                          "type": "object",
                          "x-kubernetes-preserve-unknown-fields": true
                        },
                        "type": "array"
                      }
                    },
                    "type": "object",
                    "x-kubernetes-preserve-unknown-fields": true
                  },
                  "executors": {
                    "description": "How many executors an application is guaranteed, and how many it may have.",
                    "properties": {
                      "max": {
                        "type": "integer"
                      },
                      "min": {
                        "type": "integer"
                      }
                    },
                    "type": "object",
                    "x-kubernetes-preserve-unknown-fields": true
                  },
                  "fileName": {
                    "description": "What the program's file is called in its containers.",
                    "type": "string"
                  },
                  "files": {
                    "description": "Further files, placed beside the program. Jars among them join the class path.",
                    "items": {
                      "description": "An artifact or a URL, and the file's name in the container's folder.",
                      "properties": {
                        "artifact": {
                          "type": "string"
                        },
                        "name": {
                          "type": "string"
                        },
                        "url": {
                          "type": "string"
                        }
                      },
                      "type": "object",
                      "x-kubernetes-preserve-unknown-fields": true
                    },
                    "type": "array"
                  },
                  "image": {
                    "description": "The image of the application's pods.",
                    "type": "string"
                  },
                  "labels": {
                    "additionalProperties": {
                      "type": "string"
                    },
                    "description": "For finding it, and for reports on usage. Its pods' labels are under `driver` and `executor`.",
                    "type": "object"
                  },
                  "mainClass": {
                    "type": "string"
                  },
                  "maxAttempts": {
                    "type": "integer"
                  },
                  "mountApiToken": {
                    "description": "Whether pods get their service account's token for the Kubernetes API.",
                    "type": "boolean"
                  },
                  "name": {
                    "description": "Any text of up to 1,000 characters; the program's file name by default.",
                    "type": "string"
                  },
                  "priority": {
                    "description": "Higher goes first within the queue.",
                    "type": "integer"
                  },
                  "queue": {
                    "type": "string"
                  },
                  "rerunIfLost": {
                    "description": "Whether a driver that has only fallen silent is run again, although it may still be running.",
                    "type": "boolean"
                  },
                  "runtime": {
                    "description": "How a program is started.",
                    "type": "string"
                  },
                  "secretEnv": {
                    "items": {
                      "description": "Variables from a Secret: all its keys, or one.",
                      "properties": {
                        "key": {
                          "type": "string"
                        },
                        "name": {
                          "description": "The variable's name, if it is not the key's.",
                          "type": "string"
                        },
                        "secret": {
                          "type": "string"
                        }
                      },
                      "type": "object",
                      "x-kubernetes-preserve-unknown-fields": true
                    },
                    "type": "array"
                  },
                  "serviceAccount": {
                    "type": "string"
                  },
                  "timeout": {
                    "description": "How long the application may run, counted from its admission.",
                    "x-kubernetes-preserve-unknown-fields": true
                  },
                  "url": {
                    "description": "Where containers get the program, in place of an artifact.",
                    "type": "string"
                  },
                  "volumes": {
                    "items": {
                      "description": "A claim, a Secret or a ConfigMap, mounted in every container.",
                      "properties": {
                        "claim": {
                          "type": "string"
                        },
                        "configMap": {
                          "type": "string"
                        },
                        "mountPath": {
                          "type": "string"
                        },
                        "readOnly": {
                          "type": "boolean"
                        },
                        "secret": {
                          "type": "string"
                        },
                        "subPath": {
                          "description": "A folder or file of the volume to mount, in place of all of it.",
                          "type": "string"
                        }
                      },
                      "type": "object",
                      "x-kubernetes-preserve-unknown-fields": true
                    },
                    "type": "array"
                  },
                  "webhook": {
                    "description": "A URL that gets a POST of the application once it has ended. The manager's settings must list its host.",
                    "type": "string"
                  }
                },
                "type": "object",
                "x-kubernetes-preserve-unknown-fields": true
              },
              "status": {
                "properties": {
                  "application": {
                    "description": "Its id in Stokehold, such as app-17.",
                    "type": "string"
                  },
                  "conditions": {
                    "description": "Accepted, Running, Complete and Failed.",
                    "items": {
                      "properties": {
                        "lastTransitionTime": {
                          "type": "string"
                        },
                        "message": {
                          "type": "string"
                        },
                        "observedGeneration": {
                          "type": "integer"
                        },
                        "reason": {
                          "type": "string"
                        },
                        "status": {
                          "description": "True or False.",
                          "type": "string"
                        },
                        "type": {
                          "type": "string"
                        }
                      },
                      "type": "object",
                      "x-kubernetes-preserve-unknown-fields": true
                    },
                    "type": "array"
                  },
                  "driverPod": {
                    "type": "string"
                  },
                  "endedAt": {
                    "type": "string"
                  },
                  "exitCode": {
                    "type": "integer"
                  },
                  "observedGeneration": {
                    "type": "integer"
                  },
                  "queue": {
                    "type": "string"
                  },
                  "reason": {
                    "description": "Why it waits, how it ended, or what is wrong with its spec.",
                    "type": "string"
                  },
                  "run": {
                    "description": "The number of this run, and a hash of the spec that it is of.",
                    "type": "string"
                  },
                  "startedAt": {
                    "type": "string"
                  },
                  "state": {
                    "description": "queued, starting, running, succeeded, failed or cancelled. An object whose spec is refused has failed.",
                    "type": "string"
                  }
                },
                "type": "object",
                "x-kubernetes-preserve-unknown-fields": true
              }
            },
            "type": "object"
          }
        },
        "served": true,
        "storage": true,
        "subresources": {
          "status": {}
        }
      }
    ]
  }
}
---
{
  "apiVersion": "apiextensions.k8s.io/v1",
  "kind": "CustomResourceDefinition",
  "metadata": {
    "name": "schedules.stokehold.dev"
  },
  "spec": {
    "group": "stokehold.dev",
    "names": {
      "categories": [
        "stokehold"
      ],
      "kind": "Schedule",
      "plural": "schedules",
      "shortNames": [
        "stokeschedule"
      ]
    },
    "scope": "Namespaced",
    "versions": [
      {
        "additionalPrinterColumns": [
          {
            "jsonPath": ".spec.cron",
            "name": "Cron",
            "priority": 0,
            "type": "string"
          },
          {
            "jsonPath": ".status.state",
            "name": "State",
            "priority": 0,
            "type": "string"
          },
          {
            "jsonPath": ".status.nextRun",
            "name": "Next run",
            "priority": 0,
            "type": "string"
          },
          {
            "jsonPath": ".status.lastState",
            "name": "Last state",
            "priority": 0,
            "type": "string"
          },
          {
            "jsonPath": ".status.reason",
            "name": "Reason",
            "priority": 1,
            "type": "string"
          },
          {
            "jsonPath": ".metadata.creationTimestamp",
            "name": "Age",
            "type": "date"
          }
        ],
        "name": "v1",
        "schema": {
          "openAPIV3Schema": {
            "properties": {
              "spec": {
                "description": "A schedule as its owner states it.",
                "properties": {
                  "catchUp": {
                    "description": "How old a due time may be and still be made up; an hour by default.",
                    "x-kubernetes-preserve-unknown-fields": true
                  },
                  "cron": {
                    "description": "Five fields, six with the seconds first, a word such as `@daily`, or `@every 10m`.",
                    "type": "string"
                  },
                  "overlap": {
                    "description": "`allow` by default.",
                    "type": "string"
                  },
                  "paused": {
                    "description": "By default a new schedule runs, and one that exists stays as it is.",
                    "type": "boolean"
                  },
                  "spec": {
                    "description": "An application as it is submitted. Every field is optional.",
                    "properties": {
                      "args": {
                        "items": {
                          "x-kubernetes-preserve-unknown-fields": true
                        },
                        "type": "array"
                      },
                      "artifact": {
                        "description": "The program, as `POST /api/v1/artifacts` named it.",
                        "type": "string"
                      },
                      "conf": {
                        "additionalProperties": {
                          "type": "string"
                        },
                        "description": "Settings for the runtime: system properties for a jar, or Spark's own.",
                        "type": "object"
                      },
                      "driver": {
                        "description": "The size and place of a driver or of each executor.",
                        "properties": {
                          "annotations": {
                            "additionalProperties": {
                              "type": "string"
                            },
                            "description": "For its pod.",
                            "type": "object"
                          },
                          "cpu": {
                            "x-kubernetes-preserve-unknown-fields": true
                          },
                          "disk": {
                            "description": "How much its files and its scratch folder may take. By default there is no limit, and nothing is booked.",
                            "x-kubernetes-preserve-unknown-fields": true
                          },
                          "extended": {
                            "additionalProperties": {
                              "type": "integer"
                            },
                            "description": "Counts by names such as `nvidia.com/gpu`.",
                            "type": "object"
                          },
                          "labels": {
                            "additionalProperties": {
                              "type": "string"
                            },
                            "description": "For its pod.",
                            "type": "object"
                          },
                          "memory": {
                            "x-kubernetes-preserve-unknown-fields": true
                          },
                          "nodeSelector": {
                            "additionalProperties": {
                              "type": "string"
                            },
                            "description": "Labels that its node must have.",
                            "type": "object"
                          },
                          "tolerations": {
                            "items": {
                              "description": "Lets a pod onto tainted nodes, exactly as in Kubernetes.",
                              "properties": {
                                "effect": {
                                  "description": "Every effect by default.",
                                  "type": "string"
                                },
                                "key": {
                                  "description": "Empty, with the operator `Exists`, for every key.",
                                  "type": "string"
                                },
                                "operator": {
                                  "type": "string"
                                },
                                "tolerationSeconds": {
                                  "type": "integer"
                                },
                                "value": {
                                  "type": "string"
                                }
                              },
                              "type": "object",
                              "x-kubernetes-preserve-unknown-fields": true
                            },
                            "type": "array"
                          }
                        },
                        "type": "object",
                        "x-kubernetes-preserve-unknown-fields": true
                      },
                      "env": {
                        "additionalProperties": {
                          "x-kubernetes-preserve-unknown-fields": true
                        },
                        "type": "object"
                      },
                      "executor": {
                        "description": "The size and place of a driver or of each executor.",
                        "properties": {
                          "annotations": {
                            "additionalProperties": {
                              "type": "string"
                            },
                            "description": "For its pod.",
                            "type": "object"
                          },
                          "cpu": {
                            "x-kubernetes-preserve-unknown-fields": true
                          },
                          "disk": {
                            "description": "How much its files and its scratch folder may take. By default there is no limit, and nothing is booked.",
                            "x-kubernetes-preserve-unknown-fields": true
                          },
                          "extended": {
                            "additionalProperties": {
                              "type": "integer"
                            },
                            "description": "Counts by names such as `nvidia.com/gpu`.",
                            "type": "object"
                          },
                          "labels": {
                            "additionalProperties": {
                              "type": "string"
                            },
                            "description": "For its pod.",
                            "type": "object"
                          },
                          "memory": {
                            "x-kubernetes-preserve-unknown-fields": true
                          },
                          "nodeSelector": {
                            "additionalProperties": {
                              "type": "string"
                            },
                            "description": "Labels that its node must have.",
                            "type": "object"
                          },
                          "tolerations": {
                            "items": {
                              "description": "Lets a pod onto tainted nodes, exactly as in Kubernetes.",
                              "properties": {
                                "effect": {
                                  "description": "Every effect by default.",
                                  "type": "string"
                                },
                                "key": {
                                  "description": "Empty, with the operator `Exists`, for every key.",
                                  "type": "string"
                                },
                                "operator": {
                                  "type": "string"
                                },
                                "tolerationSeconds": {
                                  "type": "integer"
                                },
                                "value": {
                                  "type": "string"
                                }
                              },
                              "type": "object",
                              "x-kubernetes-preserve-unknown-fields": true
                            },
                            "type": "array"
                          }
                        },
                        "type": "object",
                        "x-kubernetes-preserve-unknown-fields": true
                      },
                      "executors": {
                        "description": "How many executors an application is guaranteed, and how many it may have.",
                        "properties": {
                          "max": {
                            "type": "integer"
                          },
                          "min": {
                            "type": "integer"
                          }
                        },
                        "type": "object",
                        "x-kubernetes-preserve-unknown-fields": true
                      },
                      "fileName": {
                        "description": "What the program's file is called in its containers.",
                        "type": "string"
                      },
                      "files": {
                        "description": "Further files, placed beside the program. Jars among them join the class path.",
                        "items": {
                          "description": "An artifact or a URL, and the file's name in the container's folder.",
                          "properties": {
                            "artifact": {
                              "type": "string"
                            },
                            "name": {
                              "type": "string"
                            },
                            "url": {
                              "type": "string"
                            }
                          },
                          "type": "object",
                          "x-kubernetes-preserve-unknown-fields": true
                        },
                        "type": "array"
                      },
                      "image": {
                        "description": "The image of the application's pods.",
                        "type": "string"
                      },
                      "labels": {
                        "additionalProperties": {
                          "type": "string"
                        },
                        "description": "For finding it, and for reports on usage. Its pods' labels are under `driver` and `executor`.",
                        "type": "object"
                      },
                      "mainClass": {
                        "type": "string"
                      },
                      "maxAttempts": {
                        "type": "integer"
                      },
                      "mountApiToken": {
                        "description": "Whether pods get their service account's token for the Kubernetes API.",
                        "type": "boolean"
                      },
                      "name": {
                        "description": "Any text of up to 1,000 characters; the program's file name by default.",
                        "type": "string"
                      },
                      "priority": {
                        "description": "Higher goes first within the queue.",
                        "type": "integer"
                      },
                      "queue": {
                        "type": "string"
                      },
                      "rerunIfLost": {
                        "description": "Whether a driver that has only fallen silent is run again, although it may still be running.",
                        "type": "boolean"
                      },
                      "runtime": {
                        "description": "How a program is started.",
                        "type": "string"
                      },
                      "secretEnv": {
                        "items": {
                          "description": "Variables from a Secret: all its keys, or one.",
                          "properties": {
                            "key": {
                              "type": "string"
                            },
                            "name": {
                              "description": "The variable's name, if it is not the key's.",
                              "type": "string"
                            },
                            "secret": {
                              "type": "string"
                            }
                          },
                          "type": "object",
                          "x-kubernetes-preserve-unknown-fields": true
                        },
                        "type": "array"
                      },
                      "serviceAccount": {
                        "type": "string"
                      },
                      "timeout": {
                        "description": "How long the application may run, counted from its admission.",
                        "x-kubernetes-preserve-unknown-fields": true
                      },
                      "url": {
                        "description": "Where containers get the program, in place of an artifact.",
                        "type": "string"
                      },
                      "volumes": {
                        "items": {
                          "description": "A claim, a Secret or a ConfigMap, mounted in every container.",
                          "properties": {
                            "claim": {
                              "type": "string"
                            },
                            "configMap": {
                              "type": "string"
                            },
                            "mountPath": {
                              "type": "string"
                            },
                            "readOnly": {
                              "type": "boolean"
                            },
                            "secret": {
                              "type": "string"
                            },
                            "subPath": {
                              "description": "A folder or file of the volume to mount, in place of all of it.",
                              "type": "string"
                            }
                          },
                          "type": "object",
                          "x-kubernetes-preserve-unknown-fields": true
                        },
                        "type": "array"
                      },
                      "webhook": {
                        "description": "A URL that gets a POST of the application once it has ended. The manager's settings must list its host.",
                        "type": "string"
                      }
                    },
                    "type": "object",
                    "x-kubernetes-preserve-unknown-fields": true
                  },
                  "timeZone": {
                    "description": "Such as `Europe/Berlin`; UTC by default.",
                    "type": "string"
                  }
                },
                "type": "object",
                "x-kubernetes-preserve-unknown-fields": true
              },
              "status": {
                "properties": {
                  "conditions": {
                    "description": "Accepted.",
                    "items": {
                      "properties": {
                        "lastTransitionTime": {
                          "type": "string"
                        },
                        "message": {
                          "type": "string"
                        },
                        "observedGeneration": {
                          "type": "integer"
                        },
                        "reason": {
                          "type": "string"
                        },
                        "status": {
                          "description": "True or False.",
                          "type": "string"
                        },
                        "type": {
                          "type": "string"
                        }
                      },
                      "type": "object",
                      "x-kubernetes-preserve-unknown-fields": true
                    },
                    "type": "array"
                  },
                  "lastApplication": {
                    "type": "string"
                  },
                  "lastRun": {
                    "description": "The due time of its last run.",
                    "type": "string"
                  },
                  "lastState": {
                    "description": "That run's application's state, or skipped, missed or refused.",
                    "type": "string"
                  },
                  "nextRun": {
                    "type": "string"
                  },
                  "observedGeneration": {
                    "type": "integer"
                  },
                  "reason": {
                    "description": "What is wrong with its spec, or why its last due time has no application.",
                    "type": "string"
                  },
                  "schedule": {
                    "description": "Its name in Stokehold.",
                    "type": "string"
                  },
                  "state": {
                    "description": "active or paused, or failed if no spec of it has been accepted.",
                    "type": "string"
                  }
                },
                "type": "object",
                "x-kubernetes-preserve-unknown-fields": true
              }
            },
            "type": "object"
          }
        },
        "served": true,
        "storage": true,
        "subresources": {
          "status": {}
        }
      }
    ]
  }
}
