# shellcheck shell=bash
# An executor's command line. It adds what only its own container knows: its id, its address, and where Spark is.
if [[ ! -x ${SPARK_HOME:-}/bin/spark-class ]]; then
  echo "Spark is not installed on $STOKE_NODE: SPARK_HOME must name it, in the agent's environment or the image" >&2
  exit 127
fi
cd "$STOKE_FILES" || exit
id=${STOKE_CONTAINER_ID##*-}
case $STOKE_HOST in
  127.* | ::1) bind=$STOKE_HOST ;;
  *:*) bind=:: ;;
  *) bind=0.0.0.0 ;;
esac
export SPARK_LOCAL_HOSTNAME=$STOKE_HOST SPARK_LOCAL_DIRS=${SPARK_LOCAL_DIRS:-$STOKE_SCRATCH}
export SPARK_EXECUTOR_OPTS=${SPARK_EXECUTOR_OPTS//'{{EXECUTOR_ID}}'/$id}
[[ -z ${SPARK_LIBRARY_PATH:-} ]] || export LD_LIBRARY_PATH=$SPARK_LIBRARY_PATH${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
export _SPARK_AUTH_SECRET=${_SPARK_AUTH_SECRET:-$STOKE_APP_SECRET}
exec "$SPARK_HOME/bin/spark-class" org.apache.spark.executor.CoarseGrainedExecutorBackend \
  --executor-id "$id" --hostname "$STOKE_HOST" --bind-address "$bind" "$@"
