"""The nightly run and the weekly retraining. docs/airflow.md lists the Variables that they use."""

import json
import logging
import re
import shlex
from datetime import UTC, datetime, timedelta
from typing import Any

import fsspec
from airflow.providers.apache.spark.operators.spark_submit import SparkSubmitOperator
from airflow.providers.smtp.notifications.smtp import SmtpNotifier
from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.sdk import DAG, Asset, BaseSensorOperator, Param, Variable, task
from airflow.sdk.exceptions import AirflowFailException
from airflow.sdk.io import get_fs, has_fs

log = logging.getLogger(__name__)

EXPORT_ASSET = Asset("qtag_export")
_DELTA_PACKAGE = "io.delta:delta-spark_4.3_2.13:4.5.0"
# A manually triggered run may have no logical date.
_DATE_EXPRESSION = "(dag_run.logical_date or dag_run.run_after).strftime('%Y-%m-%d')"
DATE_TEMPLATE = "{{ " + _DATE_EXPRESSION + " }}"


def build_template(name: str, default: str | None = None) -> str:
    """Return a Jinja template for the Param `name`, or else the Variable `qtag_<name>`, with `{date}` replaced.

    If `default` is None, rendering fails when neither is set.
    """
    variable = f"var.value.qtag_{name}" if default is None else f"var.value.get('qtag_{name}', '{default}')"
    return "{{ (params.get('" + name + "') or " + variable + ") | replace('{date}', " + _DATE_EXPRESSION + ") }}"


def get_filesystem(location: str) -> fsspec.AbstractFileSystem:
    """Return the file system of a path or a URI: an Airflow provider's if one is installed, or else fsspec's."""
    scheme = location.partition("://")[0] if "://" in location else "file"
    return get_fs(scheme) if has_fs(scheme) else fsspec.filesystem(scheme)


def read_store_record(store: str, directory: str, date: str) -> dict[str, Any]:
    """Return the JSON record that a job wrote to `directory` of the store for `date`."""
    return json.loads(get_filesystem(store).cat_file(f"{store.rstrip('/')}/{directory}/{date}.json"))


def _has_data_file(filesystem: fsspec.AbstractFileSystem, directory: str) -> bool:
    """Return whether `directory` has a file that is not hidden, and no Spark or Hadoop job is still writing to it."""
    root = filesystem.info(directory)["name"]
    paths = [path.removeprefix(root).split("/") for path in filesystem.find(directory)]
    if any("_temporary" in names for names in paths):
        return False
    return any(not any(name.startswith((".", "_")) for name in names) for names in paths)


def is_input_missing(location: str) -> bool:
    """Return whether a file, directory or glob has no file yet. A location that cannot be listed is left to ingest."""
    if location.startswith("jdbc:"):
        return False
    try:
        filesystem = get_filesystem(location)
    except (ImportError, ValueError) as error:
        log.warning("Cannot list %s, so ingest reads it without waiting: %s", location, error)
        return False
    filesystem.invalidate_cache()
    matches = [location] if filesystem.exists(location) else filesystem.glob(location)
    return not any(not filesystem.isdir(match) or _has_data_file(filesystem, match) for match in matches)


def send_failure_email(context: Any) -> None:
    """Email a task's final failure to the addresses in the Variable `qtag_failure_email`, if it is set."""
    if recipients := Variable.get("qtag_failure_email", default=""):
        SmtpNotifier(
            to=recipients,
            subject="{{ ti.dag_id }}: {{ ti.task_id }} failed on " + DATE_TEMPLATE,
            html_content='<pre>{{ exception | default("") | e }}</pre><a href="{{ ti.log_url | e }}">Task log</a>',
        )(context)


class InputSensor(BaseSensorOperator):
    """Waits until each of `locations` that is not empty has a file. It holds no worker slot between checks."""

    template_fields = ("locations", "timeout_hours", "poll_seconds")

    def __init__(self, *, locations: list[str], timeout_hours: str, poll_seconds: str, **options: Any) -> None:
        super().__init__(mode="reschedule", **options)
        self.locations = locations
        self.timeout_hours = timeout_hours
        self.poll_seconds = poll_seconds

    def execute(self, context: Any) -> Any:
        # A sensor's own `timeout` and `poke_interval` cannot be templates.
        self.timeout, self.poke_interval = float(self.timeout_hours) * 3600, float(self.poll_seconds)
        return super().execute(context)

    def poke(self, context: Any) -> bool:
        if missing := [location for location in self.locations if location and is_input_missing(location)]:
            self.log.info("Waiting for %s", ", ".join(missing))
        return not missing


class QtagOperator(SparkSubmitOperator):
    """A SparkSubmitOperator that omits each flag whose rendered value is empty.

    `optional_inputs` maps a flag to a location, and is passed if it has a file. `extra_flags` is split as by a shell.
    """

    template_fields = (*SparkSubmitOperator.template_fields, "optional_inputs", "extra_flags")

    def __init__(self, *, optional_inputs: dict[str, str] | None = None, extra_flags: str = "", **options: Any) -> None:
        super().__init__(**options)
        self.optional_inputs = optional_inputs or {}
        self.extra_flags = extra_flags

    def execute(self, context: Any) -> Any:
        flags = [flag for flag in context["task"].application_args if not re.fullmatch(r"--[\w-]+=", flag)]
        for flag, location in self.optional_inputs.items():
            if location and is_input_missing(location):
                self.log.info("Omitting %s, because %s has no file", flag, location)
            elif location:
                flags.append(f"{flag}={location}")
        try:
            self.application_args = [*flags, *shlex.split(self.extra_flags)]
        except ValueError as error:
            raise AirflowFailException(f"Cannot split {self.task_id}_flags: {error}. Correct its quotes.") from None
        return super().execute(context)


def create_job_task(
    task_id: str, command: str, flags: list[str], timeout_hours: float, size: str = "job", **options: Any
) -> QtagOperator:
    """Create the task that submits `jobs/<command>.py`, with resources from the `qtag_<size>_*` Variables."""
    # The two DAGs can overlap, so each job waits for the lease instead of failing.
    common_flags = [
        f"--store={build_template('store')}",
        f"--config={build_template('config', '')}",
        "--set=lease_wait_seconds=3600",
    ]
    return QtagOperator(
        task_id=task_id,
        name=f"qtag-{task_id}",
        conn_id="qtag_spark",
        application=f"{build_template('jobs_folder')}/{command}.py",
        application_args=[*common_flags, *flags],
        packages=build_template("packages", _DELTA_PACKAGE),
        conf={
            "spark.driver.memory": build_template(f"{size}_driver_memory", "4g"),
            "spark.executor.memory": build_template(f"{size}_executor_memory", "4g"),
            "spark.executor.instances": build_template(f"{size}_executors", "2"),
        },
        properties_file=build_template(f"{size}_properties_file", ""),
        execution_timeout=timedelta(hours=timeout_hours),
        **options,
    )


def append_upkeep(*last_tasks: Any) -> None:
    """Run upkeep after `last_tasks`, whatever their states, and fail the run if any task has failed."""
    upkeep = create_job_task("upkeep", "upkeep", [], timeout_hours=4, trigger_rule="all_done")
    # A run takes its state from its leaf tasks. As a leaf, upkeep would hide earlier failures; as a teardown, its own.
    outcome = EmptyOperator(task_id="outcome", trigger_rule="none_failed")
    upkeep.set_upstream(last_tasks)
    outcome.set_upstream([*last_tasks, upkeep])


def create_dag(dag_id: str, schedule: str, *param_names: str) -> DAG:
    """Create a DAG with the Params `store`, `config` and `param_names`."""
    return DAG(
        dag_id,
        schedule=schedule,
        start_date=datetime(2024, 1, 1, tzinfo=UTC),
        catchup=False,
        max_active_runs=1,
        default_args={"retries": 2, "retry_delay": timedelta(minutes=10), "on_failure_callback": send_failure_email},
        params={
            name: Param("", type="string", description=f"Overrides the Variable qtag_{name}")
            for name in ("store", "config", *param_names)
        },
        tags=["qtag"],
    )


with create_dag(
    "qtag_nightly", "0 2 * * *", "questions", "tags", "labels", "feedback", "query", "ingest_flags"
) as nightly_dag:

    @task(task_id="alarms", retries=0)
    def check_alarms(store: str, date: str) -> None:
        """Fail if `evaluate` raised an alarm for `date`, so that the failure callbacks run."""
        if alarms := read_store_record(store, "alarms", date)["alarms"]:
            raise AirflowFailException("\n".join(f"{alarm['kind']}: {alarm['message']}" for alarm in alarms))

    required_inputs = {
        "--questions": build_template("questions"),
        "--tags": build_template("tags", ""),
        "--labels": build_template("labels", ""),
    }
    input_sensor = InputSensor(
        task_id="wait_for_input",
        locations=list(required_inputs.values()),
        timeout_hours=build_template("input_timeout_hours", "6"),
        poll_seconds=build_template("input_poll_seconds", "60"),
    )
    ingest_task = create_job_task(
        "ingest",
        "ingest",
        [
            *(f"{flag}={location}" for flag, location in required_inputs.items()),
            f"--query={build_template('query', '')}",
            f"--date={DATE_TEMPLATE}",
        ],
        timeout_hours=2,
        optional_inputs={"--feedback": build_template("feedback", "")},
        extra_flags=build_template("ingest_flags", ""),
    )
    last_nightly_tasks = [
        check_alarms(build_template("store"), DATE_TEMPLATE).operator,
        create_job_task("report", "report", [], timeout_hours=0.5),
    ]
    (
        input_sensor
        >> ingest_task
        >> create_job_task("tag", "tag", [f"--date={DATE_TEMPLATE}"], timeout_hours=4, outlets=[EXPORT_ASSET])
        >> create_job_task("evaluate", "evaluate", [f"--date={DATE_TEMPLATE}"], timeout_hours=2)
        >> last_nightly_tasks
    )
    append_upkeep(*last_nightly_tasks)

with create_dag("qtag_retraining", "0 6 * * 6") as retraining_dag:

    @task.short_circuit(task_id="promoted", ignore_downstream_trigger_rules=False)
    def is_promoted(store: str, date: str) -> bool:
        """Return whether the gate promoted the candidate model on `date`."""
        gate_result = read_store_record(store, "gate", date)
        print(gate_result)
        return bool(gate_result["promoted"])

    append_upkeep(
        create_job_task("prepare", "prepare", [], timeout_hours=4)
        >> create_job_task("train", "train", [], timeout_hours=24, size="train")
        >> create_job_task("evaluate", "evaluate", [], timeout_hours=2)
        >> create_job_task("gate", "promote", [f"--date={DATE_TEMPLATE}"], timeout_hours=2)
        >> is_promoted(build_template("store"), DATE_TEMPLATE)
        >> create_job_task(
            "retag", "tag", [f"--date={DATE_TEMPLATE}"], timeout_hours=12, size="retag", outlets=[EXPORT_ASSET]
        )
    )
