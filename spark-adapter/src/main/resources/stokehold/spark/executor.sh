# shellcheck shell=bash
# An executor's command line. It adds what only its own container knows: its id, its address, and where Spark is.
if [[ ! -x ${SPARK_HOME:-}/bin/spark-class ]]; then
  echo "Spark is not installed on $STOKE_NODE: SPARK_HOME must name it, in the agent's environment or the image" >&2
  exit 127
fi
# Between two releases, Spark's messages fail in ways that name neither.
for jar in "$SPARK_HOME"/jars/spark-core_*.jar; do
  [[ ${jar##*/} =~ _([0-9.]+)-([0-9]+\.[0-9]+) ]] || continue
  release="Spark ${BASH_REMATCH[2]} for Scala ${BASH_REMATCH[1]}"
  [[ $release != "$SPARK_DRIVER_RELEASE" ]] || break
  echo "the driver runs $SPARK_DRIVER_RELEASE, but $SPARK_HOME on $STOKE_NODE holds $release;" \
    "name the driver's release in spark.executorEnv.SPARK_HOME, or give an image that holds it" >&2
  exit 127
done
cd "$STOKE_FILES" || exit
id=${STOKE_CONTAINER_ID##*-}
case $STOKE_HOST in
  127.* | ::1) bind=$STOKE_HOST ;;
  *:*) bind=:: ;;
  *) bind=0.0.0.0 ;;
esac
# Spark refuses an IPv6 address without brackets.
host=$STOKE_HOST
[[ $host != *:* || $host == \[* ]] || host=[$host]
export SPARK_LOCAL_HOSTNAME=$host SPARK_LOCAL_DIRS=${SPARK_LOCAL_DIRS:-$STOKE_SCRATCH}
export SPARK_EXECUTOR_OPTS=${SPARK_EXECUTOR_OPTS//'{{EXECUTOR_ID}}'/$id}
[[ -z ${SPARK_LIBRARY_PATH:-} ]] || export LD_LIBRARY_PATH=$SPARK_LIBRARY_PATH${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
export _SPARK_AUTH_SECRET=${_SPARK_AUTH_SECRET:-$STOKE_APP_SECRET}
exec "$SPARK_HOME/bin/spark-class" org.apache.spark.executor.CoarseGrainedExecutorBackend \
  --executor-id "$id" --hostname "$host" --bind-address "$bind" "$@"
