"""Pre-annotation through a real Label Studio. `make test-label-studio` installs one and runs these tests."""

import os
import socket
import subprocess
import time
from pathlib import Path

import httpx
import pytest

import gen
from tests.gen.serving.test_label_studio import (
    RECORD_CONFIG,
    TAGS_CONFIG,
    choices,
    labeling,
    record_values,
    renamed_pairs,
    span_value,
    tag_values,
)

ENVIRONMENT = os.environ.get("GEN_TEST_LABEL_STUDIO")  # a virtual environment that has Label Studio
TOKEN = "token-of-the-test-user"
# What docs/serving.md says to set.
ALLOW_LOCAL_BACKENDS = {"ML_BLOCK_LOCAL_IP": "false", "SSRF_PROTECTION_ENABLED": "false"}
OFFLINE = {"COLLECT_ANALYTICS": "false", "LATEST_VERSION_CHECK": "false", "SENTRY_DSN": "", "FRONTEND_SENTRY_DSN": ""}
ENTITY_LABELS = '<Label value="PER"/><Label value="LOC"/>'

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not ENVIRONMENT, reason="no Label Studio: `make test-label-studio` installs one"),
]


def free_port():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return listener.getsockname()[1]


def wait_until_up(client, process):
    while process.poll() is None:
        try:
            return client.get("/health")
        except httpx.ConnectError:
            time.sleep(1)
    pytest.fail("Label Studio did not start. Its output is above.")


@pytest.fixture(scope="module")
def studio():
    """A client of Label Studio. Its database is kept in its environment, because making one takes a minute."""
    folder = Path(ENVIRONMENT).absolute()
    port = free_port()
    command = [folder / "bin/label-studio", "start", "--no-browser", "--internal-host=127.0.0.1", f"--port={port}"]
    command += ["--username=test@example.com", "--password=password-of-the-test-user", f"--user-token={TOKEN}"]
    command += ["--enable-legacy-api-token", "--log-level=WARNING"]
    variables = {"PATH": os.environ["PATH"], "HOME": str(folder), "BASE_DATA_DIR": str(folder / "test-data")}
    options = {"headers": {"Authorization": f"Token {TOKEN}"}, "trust_env": False, "timeout": 300}
    with (
        subprocess.Popen(command, env=variables | ALLOW_LOCAL_BACKENDS | OFFLINE, cwd=folder) as process,
        httpx.Client(base_url=f"http://127.0.0.1:{port}", **options) as client,
    ):
        try:
            wait_until_up(client, process)
            yield client
        finally:
            process.kill()


class Project:
    """A project in Label Studio, with a task for each of `data`."""

    def __init__(self, studio, config, data):
        self.studio = studio
        self.id = self.post("/api/projects/", {"title": "test", "label_config": config})["id"]
        self.post(f"/api/projects/{self.id}/import", [{"data": fields} for fields in data])

    def post(self, path, body):
        answer = self.studio.post(path, json=body)
        assert answer.is_success, answer.text
        return answer.json()

    def connect(self, server, **options):
        url = f"http://localhost:{server.base_url.port}"
        return self.studio.post("/api/ml/", json={"project": self.id, "url": url, "title": "gen", **options})

    def predicted_values(self, server, **options):
        """Connect a server, press "Retrieve Predictions", and return the values that were stored for each task."""
        connection = self.connect(server, **options)
        assert connection.is_success, connection.text
        everything = {"selectedItems": {"all": True, "excluded": []}}
        self.post(f"/api/dm/actions?id=retrieve_tasks_predictions&project={self.id}", everything)
        stored = self.studio.get("/api/predictions/", params={"project": self.id}).json()
        stored.sort(key=lambda prediction: prediction["task"])
        return [[result["value"] for result in prediction["result"]] for prediction in stored]


def test_entities_are_stored_for_a_nested_text_with_a_token(studio, serve, run_of):
    run, rows = run_of("ner")
    config = labeling("Labels", ENTITY_LABELS, 'Text value="$doc.body"')
    project = Project(studio, config, [{"doc": {"body": row["text"]}} for row in rows])
    server = serve(run, token="sesame")
    assert not project.connect(server).is_success
    stored = project.predicted_values(server, auth_method="BASIC_AUTH", basic_auth_user="me", basic_auth_pass="sesame")
    assert any(stored)
    assert stored == [[span_value(entity, entity["label"]) for entity in own] for own in gen.load(run).predict(rows)]


@pytest.mark.parametrize(
    ("task", "config", "values"),
    [
        (
            "qa",
            labeling("Labels", '<Label value="回答"/>', 'Text value="$context"'),
            lambda answer: [span_value(answer, "回答")] if answer["text"] else [],
        ),
        (
            "classify",
            labeling("Choices", choices("red", "green", "dark_blue"), 'Text value="$text"'),
            lambda found: [{"choices": [found["label"]]}],
        ),
        (
            "match",
            labeling("Choices", choices("match", "no match"), 'Table value="$left"'),
            lambda found: [{"choices": ["match" if found["match"] else "no match"]}],
        ),
        ("seq2seq", labeling("TextArea", "", 'Text value="$source"'), lambda text: [{"text": [text]}]),
    ],
    ids=["qa", "classify", "match", "seq2seq"],
)
def test_the_predictions_of_each_task_are_stored(studio, serve, run_of, task, config, values):
    run, rows = run_of(task)
    if task == "seq2seq":
        rows = [{"source": next(iter(row.values()))} for row in rows]
    stored = Project(studio, config, rows).predicted_values(serve(run))
    assert stored == list(map(values, gen.load(run).predict(rows)))


def test_records_are_stored(studio, serve, record_run):
    run, rows = record_run
    stored = Project(studio, RECORD_CONFIG, rows).predicted_values(serve(run))
    assert stored == list(map(record_values, gen.load(run).predict(rows)))


def test_several_labels_of_a_pair_are_stored(studio, serve, tags_run):
    run, rows = tags_run
    server = serve(run, overrides=["review.threshold=0.5"])
    stored = Project(studio, TAGS_CONFIG, renamed_pairs(rows)).predicted_values(server)
    assert stored == list(map(tag_values, gen.load(run).predict(rows)))


@pytest.mark.parametrize(
    ("config", "reason"),
    [
        (labeling("Choices", choices("a")), "has no <Labels>"),
        (labeling("Labels", ENTITY_LABELS, 'HyperText value="$body"'), "<HyperText>"),
        (labeling("Labels", ENTITY_LABELS, 'Text valueType="url" value="$body"'), 'valueType="url"'),
    ],
    ids=["control", "HyperText", "url"],
)
def test_a_project_that_cannot_show_the_predictions_is_not_connected(studio, serve, run_of, caplog, config, reason):
    project = Project(studio, config, [{"body": "/data/secret.txt"}])
    assert project.connect(serve(run_of("ner")[0])).status_code == 400
    assert reason in caplog.text


def test_a_request_that_is_too_large_is_logged_without_its_text(studio, serve, run_of, caplog):
    project = Project(studio, labeling("Labels", ENTITY_LABELS), [{"body": "secret " * 160_000}])
    assert project.predicted_values(serve(run_of("ner")[0])) == []
    assert "raise --max-bytes" in caplog.text
    assert "secret" not in caplog.text
