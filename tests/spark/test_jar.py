"""The runtime `jar`."""

from pathlib import Path

from conftest import build_jar
from harness import JOBS, Cluster, executors, output_of, run


def test_the_java_application_master_runs_its_own_executors(cluster: Cluster, tmp_path: Path) -> None:
    # Spark 3.5 has a Gson too, but one that is too old.
    fetch = [
        "org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy",
        "-Dartifact=com.google.code.gson:gson:2.10.1",
    ]
    output_of(run("mvn", "--quiet", "--batch-mode", *fetch, f"-DoutputDirectory={tmp_path}", cwd=tmp_path))
    gson, source = next(tmp_path.glob("gson-*.jar")), JOBS.parents[2] / "examples/java/Primes.java"
    jar = build_jar(source, tmp_path, "--main-class", "Primes", java="17", uses=gson)
    app = cluster.submit(jar, "--file", gson, "--executors", "1..2", "--", "100000", "3")
    assert [executor["exitCode"] for executor in executors(cluster.ended(app), None)] == [0, 0, 0]
    assert cluster.log(app) == "primes=9592\n"


def test_a_jar_gets_its_class_properties_arguments_and_a_heap_that_fits(cluster: Cluster, tmp_path: Path) -> None:
    jar = build_jar(JOBS / "Heap.java", tmp_path)
    options = ["--executors", "0", "--main-class", "Heap", "--conf", "greeting=a b", "--driver-memory", "1Gi"]
    heap, *rest = output_of(cluster.stoke("run", jar, *options, "--", "-x", "")).splitlines()
    assert 700 < int(heap) <= 768
    assert rest == ["a b", "-x|"]
    assert "give --main-class" in cluster.stoke("run", jar).stderr


def test_a_jar_gets_text_whole_where_there_is_no_locale(cluster: Cluster, tmp_path: Path) -> None:
    jar = build_jar(JOBS / "Heap.java", tmp_path, "--main-class", "Heap")
    unset = ["--env=LC_ALL=", "--env=LC_CTYPE=", "--env=LANG="]
    done = cluster.stoke("run", jar, "--executors", "0", *unset, "--conf", "greeting=Grüezi", "--", "Zürich")
    assert output_of(done).splitlines()[1:] == ["Grüezi", "Zürich"]


def test_a_spark_job_that_was_submitted_as_a_jar_is_told_so(cluster: Cluster, remainders: Path) -> None:
    assert "--runtime spark" in cluster.ended(cluster.submit(remainders), "failed")["reason"].splitlines()[0]
