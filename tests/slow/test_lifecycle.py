"""A seeded, stateful property test: random nights on a real store, against a plain reference model."""

import random
from datetime import UTC, datetime, timedelta

import pytest
from job_support import apply_changes, ingest_rows, override_settings, read_accepted_pairs, train_version
from support import read_export

from qtag.jobs.promote import promote
from qtag.jobs.rollback import rollback
from qtag.jobs.tag import tag
from qtag.jobs.upkeep import run_upkeep

OPERATIONS = [
    "add_questions",
    "add_late_tag",
    "rename_tag",
    "merge_tag",
    "block_tag",
    "give_feedback",
    "write_back",
    "delete_questions",
    "promote_model",
    "roll_back",
    "run_upkeep",
]


class Lifecycle:
    """Each operation runs the real command, and applies its meaning to the reference state."""

    def __init__(self, create_job, store, site, seed):
        self.create_job, self.store, self.random = lambda: create_job(store), store, random.Random(seed)
        rows = site.questions.to_pylist()
        self.titles = [row["title"] for row in rows]
        # A label is the id of the tag that the user chose. `late` has no tag until add_late_tag.
        self.user_labels = {row["question_id"]: set(row["tag_ids"]) for row in rows}
        self.model_labels, self.verdicts, self.merged_into, self.blocked = {}, [], {}, set()
        self.names = {tag.tag_id: [tag.name] for tag in site.catalogue.tags} | {"late": ["late name"]}
        self.has_late_tag, self.serial = False, 0
        self.live_versions = [self.create_job().registry.get_live_version()]
        self.site_tags, self.export_id = set(), None
        self.push_changes()

    def resolve(self, tag_id):
        if tag_id == "late" and not self.has_late_tag:
            return "late name"
        return self.resolve(self.merged_into[tag_id]) if tag_id in self.merged_into else tag_id

    def choose_tag(self):
        """Frequent tags, so that operations collide."""
        return self.random.choice(
            [tag_id for tag_id in ("t1", "t2", "t3", "t4", "t5") if tag_id not in self.merged_into]
        )

    def get_verdicts(self, verdict):
        latest = {(question_id, self.resolve(tag_id)): value for question_id, tag_id, value in self.verdicts}
        return {pair for pair, value in latest.items() if value == verdict and pair[0] in self.user_labels}

    def add_questions(self):
        rows = []
        for index in range(20):
            self.serial += 1
            labels = {*self.random.sample(["t1", "t2", "t3", "t4", "t5"], 2), *["late"] * (index == 0)}
            names = [self.random.choice(self.names[tag_id]) for tag_id in sorted(labels)]  # former names too
            rows.append({"id": f"new{self.serial}", "title": self.random.choice(self.titles), "tags": names})
            self.user_labels[rows[-1]["id"]] = labels
        ingest_rows(self.create_job(), rows)

    def add_late_tag(self):
        ingest_rows(self.create_job(), tags=[{"id": "late", "name": "late name"}])
        self.has_late_tag = True

    def rename_tag(self):
        tag_id, self.serial = self.choose_tag(), self.serial + 1
        self.names[tag_id].append(f"name {self.serial}")
        ingest_rows(self.create_job(), tags=[{"id": tag_id, "name": self.names[tag_id][-1]}])

    def merge_tag(self):
        source = self.choose_tag()
        self.merged_into[source] = None
        self.merged_into[source] = self.choose_tag()
        ingest_rows(self.create_job(), tags=[{"id": source, "merged_into": self.merged_into[source]}])

    def block_tag(self):
        self.blocked.add(self.random.choice(["t5", "t6", "t7"]))
        job = self.create_job()
        override_settings(job, scoring__blocked_tags=[self.names[tag_id][-1] for tag_id in self.blocked])
        self.publish(job)

    def give_feedback(self):
        pairs = self.random.sample(sorted(self.site_tags), 30)
        pairs += [(question_id, self.choose_tag()) for question_id, _, _ in self.verdicts[:5]]
        verdicts = [(*pair, self.random.choice(["accept", "reject"])) for pair in pairs]
        # One verdict for each question in a file, so that their order is defined.
        verdicts = list({verdict[0]: verdict for verdict in verdicts}.values())
        rows = [dict(zip(("question_id", "tag_id", "verdict"), verdict, strict=True)) for verdict in verdicts]
        ingest_rows(self.create_job(), feedback=rows)
        self.verdicts += verdicts

    def write_back(self):
        """The site returns some questions with the tags that were pushed to them."""
        self.publish()
        labelled = {(question_id, tag_id) for question_id, tag_id, _ in self.get_expected_labels()}
        judged = {question_id for question_id, _, _ in self.verdicts}
        pushed = sorted(pair for pair in self.site_tags - labelled if pair[0].isdigit() and pair[0] not in judged)
        for question_id, tag_id in self.random.sample(pushed, 20):
            self.model_labels.setdefault(question_id, set()).add(tag_id)
        rows = [
            {"id": question_id, "tags": sorted(self.user_labels[question_id] | labels)}
            for question_id, labels in self.model_labels.items()
        ]
        ingest_rows(self.create_job(), rows)

    def delete_questions(self):
        question_ids = self.random.sample(sorted(self.user_labels), 15)
        ingest_rows(self.create_job(), [{"id": question_id, "deleted": True} for question_id in question_ids])
        for question_id in question_ids:
            del self.user_labels[question_id]
            self.model_labels.pop(question_id, None)

    def promote_model(self):
        self.live_versions.append(train_version(self.create_job(), self.random.choice(["linear", "naive-bayes"])))
        promote(self.create_job(), force=True)

    def roll_back(self):
        if len(self.live_versions) == 1:
            self.promote_model()
        assert rollback(self.create_job()).barred == self.live_versions.pop()
        self.check_export()

    def run_upkeep(self):
        job = self.create_job()
        override_settings(job, retention__exports=1, retention__datasets=1)
        run_upkeep(job, datetime.now(UTC) + timedelta(days=30))

    def publish(self, job=None):
        tag(job or self.create_job())
        self.check_export()

    def push_changes(self):
        store = self.create_job().store
        if (export_id := store.read_latest(store.exports)) != self.export_id:
            self.site_tags, self.export_id = (
                apply_changes(self.site_tags, read_export(self.store, "changes")),
                export_id,
            )

    def get_expected_labels(self):
        sources = {}
        for source, labels in (("model", self.model_labels), ("moderator", None), ("user", self.user_labels)):
            pairs = self.get_verdicts("accept")
            if labels is not None:
                pairs = {
                    (question_id, self.resolve(tag_id)) for question_id in labels for tag_id in labels[question_id]
                }
            sources |= dict.fromkeys(pairs - self.get_verdicts("reject"), source)
        return {(*pair, source) for pair, source in sources.items()}

    def check_export(self):
        self.push_changes()
        predictions, labels = read_export(self.store, "predictions"), read_export(self.store, "question_tags")
        assert self.site_tags == read_accepted_pairs(self.store)
        assert sorted(labels.itertuples(index=False, name=None)) == sorted(self.get_expected_labels())
        assert set(predictions.question_id) == self.user_labels.keys()
        assert set(predictions.model_version) == {self.live_versions[-1]}
        assert not self.site_tags & self.get_verdicts("reject")
        assert not set(predictions.tag_id) & {*map(self.resolve, self.blocked), *self.merged_into}
        assert all(
            name == self.names[tag_id][-1]
            for tag_id, name in zip(predictions.tag_id, predictions.tag_name, strict=True)
        )


@pytest.mark.parametrize("seed", [0])
def test_no_label_or_decision_is_lost_and_changes_replay_exactly(create_job, live_job, site, seed):
    lifecycle = Lifecycle(create_job, live_job.store.uri, site, seed)
    for _ in range(2):
        for name in lifecycle.random.sample(OPERATIONS, len(OPERATIONS)):
            print(name)
            getattr(lifecycle, name)()
            if lifecycle.random.random() < 0.25:
                lifecycle.publish()
    lifecycle.publish()
    assert {source for _, _, source in lifecycle.get_expected_labels()} == {"user", "moderator", "model"}
