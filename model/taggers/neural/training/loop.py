"""The training loop of every network: DDP, early stopping on validation, and a checkpoint after each epoch."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from itertools import islice

import numpy as np
import torch
from torch.nn.parallel import DistributedDataParallel

from qtag.model.data.dataset import Dataset, Examples
from qtag.model.data.feature_context import FeatureContext
from qtag.model.evaluation.calibration import MIN_VALIDATION_ROWS
from qtag.model.evaluation.metrics import RANK_CUTOFF, compute_question_statistics, compute_sample_f_rank
from qtag.model.numeric.ragged import Ragged
from qtag.model.runtime import files
from qtag.model.runtime.memory import raise_malloc_trim_threshold
from qtag.model.runtime.progress import configure_logging, log, track_progress
from qtag.model.taggers.neural.config import NetworkConfig, NetworkInputs, encode_inputs
from qtag.model.taggers.neural.network import Network
from qtag.model.taggers.neural.prefetching import GPU_PREFETCH_THREADS
from qtag.model.taggers.neural.training import loader
from qtag.model.taggers.neural.training.checkpoint import Checkpoint, TrainerState, to_arrays
from qtag.model.taggers.neural.training.distributed import DistributedContext, join_process_group
from qtag.model.taggers.neural.training.warm_start import apply_warm_start
from qtag.schemas.settings import TrainSettings

_WARMUP_FRACTION = 0.15
# Under a one-cycle schedule the score plateaus at the peak learning rate and then improves, so early stopping waits.
_ONE_CYCLE_MIN_PROGRESS = 0.8
_VALIDATION_BATCH_SIZE = 256


def compute_validation_f_rank(network: Network, context: FeatureContext, validation: Examples) -> float:
    """Put `network` in evaluation mode, and return its F_rank on `validation`."""
    network.eval()
    top_tags = []
    with torch.inference_mode():
        for chunk in validation.batch.iter_chunks(_VALIDATION_BATCH_SIZE):
            logits = network.compute_logits(encode_inputs(chunk, context, network.config))
            top_tags.append(logits.topk(min(RANK_CUTOFF, network.tag_count)).indices.cpu().numpy())
    return compute_sample_f_rank(compute_question_statistics(np.concatenate(top_tags), validation.given_labels))


def build_optimizer(network: Network) -> torch.optim.Optimizer:
    """Return AdamW with weight decay on matrices only."""
    matrices = [parameter for parameter in network.parameters() if parameter.ndim > 1]
    vectors = [parameter for parameter in network.parameters() if parameter.ndim <= 1]
    groups = [{"params": matrices, "weight_decay": network.config.weight_decay}, {"params": vectors, "weight_decay": 0}]
    return torch.optim.AdamW(groups, network.config.learning_rate, fused=True)


def run_training_step(
    model: torch.nn.Module, optimizer: torch.optim.Optimizer, inputs: NetworkInputs, labels: Ragged, use_bfloat16: bool
) -> torch.Tensor:
    """Update `model` on one batch, and return the loss."""
    with torch.autocast("cuda", torch.bfloat16, enabled=use_bfloat16):
        loss = model(inputs, labels)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    return loss.detach()


def _set_learning_rate(optimizer: torch.optim.Optimizer, config: NetworkConfig, progress: float) -> None:
    """Apply the schedule at `progress`, in [0, 1]: linear warmup and decay if `config.one_cycle`, else constant."""
    factor = min(progress / _WARMUP_FRACTION, (1 - progress) / (1 - _WARMUP_FRACTION)) if config.one_cycle else 1
    for group in optimizer.param_groups:
        group["lr"] = config.learning_rate * factor


def _log_epoch(record: dict[str, float]) -> None:
    validation_text = f", validation F_rank {record['f_rank']:.3f}" if "f_rank" in record else ""
    log.info("Epoch %d: loss %.3f%s, %.0f s", record["epoch"], record["loss"], validation_text, record["seconds"])


@dataclass
class TrainingRun:
    """The callable that each worker runs. Its result is the checkpoint at `checkpoint_uri`."""

    build_network: Callable[[FeatureContext, NetworkConfig], Network]
    dataset: Dataset
    config: NetworkConfig
    settings: TrainSettings
    seed: int
    checkpoint_uri: str
    warm_start_uri: str | None = None

    def __call__(self) -> None:
        with join_process_group(self.settings) as distributed:
            if distributed.world_size > 1 and distributed.rank == 0:
                configure_logging()
            self._train(distributed)

    def _initialize_network(self) -> Network:
        torch.manual_seed(self.seed)
        network = self.build_network(self.dataset.context, self.config)
        network.per_word_vector.data.copy_(torch.from_numpy(self.dataset.read_word_vectors()))
        if self.warm_start_uri:
            apply_warm_start(network, files.read_arrays(self.warm_start_uri))
        return network

    def _train(self, distributed: DistributedContext) -> None:
        raise_malloc_trim_threshold()
        network = self._initialize_network().to(distributed.device)
        optimizer = build_optimizer(network)
        state, best_weights = TrainerState(), to_arrays(network.state_dict())
        if distributed.broadcast_from_rank_zero(files.exists(self.checkpoint_uri)):
            checkpoint = Checkpoint.load(self.checkpoint_uri)
            state, best_weights = checkpoint.trainer_state, checkpoint.best_weights
            if state.stopped_by:
                return
            checkpoint.restore(network, optimizer)
            log.info("Resuming after epoch %d", len(state.history))
        if distributed.rank == 0:
            log.info(
                "Training the network on %s, with %d worker(s)", distributed.describe_device(), distributed.world_size
            )
        model: torch.nn.Module = network
        if distributed.world_size > 1:
            model = DistributedDataParallel(network, process_group=distributed.process_group)
        validation = self.dataset.read_validation() if distributed.rank == 0 else None
        while not state.stopped_by:
            record = self._train_epoch(network, model, optimizer, state, distributed)
            if validation and len(validation.batch) >= MIN_VALIDATION_ROWS:
                record["f_rank"] = compute_validation_f_rank(network, self.dataset.context, validation)
            state.history.append(distributed.broadcast_from_rank_zero(record))
            # Without validation, the latest epoch is the best.
            scores = [entry.get("f_rank", entry["epoch"]) for entry in state.history]
            state.best_epoch = int(np.argmax(scores)) + 1
            state.stopped_by = self._get_stop_reason(state, distributed.world_size)
            if distributed.rank == 0:
                if state.best_epoch == len(state.history):
                    best_weights = to_arrays(network.state_dict())
                Checkpoint.from_training(state, best_weights, network, optimizer).save(self.checkpoint_uri)
                _log_epoch(record)

    def _count_total_steps(self, world_size: int) -> int:
        step_count = self.config.epochs * loader.count_steps_per_epoch(self.dataset, self.config.batch_size, world_size)
        return min(step_count, self.settings.max_steps or step_count)

    def _get_stop_reason(self, state: TrainerState, world_size: int) -> str | None:
        total_steps = self._count_total_steps(world_size)
        if state.steps >= total_steps:
            return "schedule"
        if state.elapsed_seconds >= (self.settings.time_budget_seconds or np.inf):
            return "time budget"
        if self.config.one_cycle and state.steps < _ONE_CYCLE_MIN_PROGRESS * total_steps:
            return None
        epochs_since_best = len(state.history) - state.best_epoch
        return "early stopping" if epochs_since_best >= self.settings.patience else None

    def _train_epoch(
        self,
        network: Network,
        model: torch.nn.Module,
        optimizer: torch.optim.Optimizer,
        state: TrainerState,
        distributed: DistributedContext,
    ) -> dict[str, float]:
        """Train for one epoch or until a limit is reached, advance `state.steps`, and return the history record.

        `model` is `network`, or its DistributedDataParallel wrapper.
        """
        epoch, start_time = len(state.history) + 1, time.monotonic()
        seed = self.seed * 1000 + epoch
        torch.manual_seed(seed * 1000 + distributed.rank)
        epoch_steps = loader.count_steps_per_epoch(self.dataset, self.config.batch_size, distributed.world_size)
        total_steps = self._count_total_steps(distributed.world_size)
        remaining_steps = total_steps - state.steps
        examples = loader.iter_epoch(self.dataset, epoch_steps, seed, distributed.rank, distributed.world_size)
        thread_count = GPU_PREFETCH_THREADS if distributed.device.type == "cuda" else 0
        batches = loader.encode_batches(islice(examples, remaining_steps), self.dataset.context, network, thread_count)

        loss_sum, question_count = torch.zeros((), device=distributed.device), 0
        use_bfloat16 = distributed.uses_bfloat16
        model.train()
        for inputs, labels in track_progress(batches, min(epoch_steps, remaining_steps), f"Epoch {epoch}"):
            budget_fraction = 0.0
            if budget_seconds := self.settings.time_budget_seconds:
                elapsed_seconds = state.elapsed_seconds + time.monotonic() - start_time
                budget_fraction = distributed.broadcast_float(elapsed_seconds / budget_seconds)
            if budget_fraction >= 1 and question_count:
                break
            # A time budget compresses the schedule, so that the learning rate still decays before training ends.
            progress = min(max((state.steps + 0.5) / total_steps, budget_fraction), 1)
            _set_learning_rate(optimizer, self.config, progress)
            loss_sum += run_training_step(model, optimizer, inputs, labels, use_bfloat16) * labels.row_count
            question_count += labels.row_count
            state.steps += 1
        loss = float(loss_sum) / question_count  # waits for the GPU, so it precedes the end time
        return {"epoch": epoch, "loss": loss, "questions": question_count, "seconds": time.monotonic() - start_time}
