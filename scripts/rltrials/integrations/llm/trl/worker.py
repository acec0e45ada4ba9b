"""`python -m rltrials.integrations.llm.trl.worker SOCKET PLAN_FOLDER`: one rank of a run."""

import sys
from multiprocessing.connection import Client, Connection
from pathlib import Path
from typing import Any

import torch
import transformers

from rltrials.api.user_code import import_from
from rltrials.errors import UserError, explain
from rltrials.integrations.llm.loading import out_of_memory
from rltrials.integrations.llm.trl.trainer import build_trainer


class _Follower(transformers.TrainerCallback):
    """Reports after each cycle, and does as the job says until it says to train on."""

    def __init__(self, job: Connection, trainer: Any) -> None:
        self._job, self._trainer = job, trainer

    def on_train_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self._reply(None, control)

    def on_log(self, args: Any, state: Any, control: Any, logs: dict[str, Any], **_: Any) -> None:
        if "loss" in logs:  # The summary at the end has none.
            self._reply(logs, control)

    def on_save(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self._reply(Path(args.output_dir, f"checkpoint-{state.global_step}"), control)

    def _reply(self, reply: Any, control: Any) -> None:
        self._job.send(reply if self._trainer.is_world_process_zero() else None)
        instruction, folder = self._job.recv()
        while instruction == "snapshot":
            self._trainer.save_model(str(folder))
            self._job.send(None)
            instruction, folder = self._job.recv()
        control.should_save = instruction == "checkpoint"
        control.should_training_stop = instruction == "stop"


def main(address: str, plan_folder: str) -> None:
    import_from(Path(plan_folder))
    with Client(address) as connection:
        try:
            _train(connection)
        except Exception as error:
            # As a plain error, since the job may be unable to unpickle this one.
            connection.send(
                (UserError if isinstance(error, UserError) else RuntimeError)(explain(error))
            )
            raise


def _train(connection: Connection) -> None:
    job = connection.recv()
    with out_of_memory(
        "Lower options.per_device_train_batch_size (gradient_accumulation_steps makes up for it) "
        "or max_new_tokens, set `gradient_checkpointing: true`, or shard the model with FSDP."
    ):
        trainer = build_trainer(job)
        trainer.remove_callback(transformers.PrinterCallback)
        trainer.add_callback(_Follower(connection, trainer))
        trainer.train(resume_from_checkpoint=job.resume and str(job.resume))
    if torch.distributed.is_initialized():
        torch.distributed.destroy_process_group()


if __name__ == "__main__":
    main(*sys.argv[1:])
