"""Hospitals that run the real program, with one thing changed."""

import time
from contextlib import contextmanager
from dataclasses import replace
from unittest.mock import patch

import numpy as np

from fedchain.federation.hospital.participant import Participant

UPDATES = {
    "flipped signs": lambda update: -update,
    "flipped and scaled": lambda update: -4 * update,
    "scaling": lambda update: 10 * update,
    "noise": lambda update: np.random.default_rng(0).normal(0, 3 * update.std(), len(update)).astype(np.float32),
}
KINDS = ["flipped labels", *UPDATES]


@contextmanager
def _trainers(change):
    original = Participant._trainer_for

    def changed(self, checkpoint):
        if not self._trainer:
            change(self, checkpoint, lambda: original(self, checkpoint))
        return original(self, checkpoint)

    with patch.object(Participant, "_trainer_for", changed):
        yield


def misbehaving(kind, names):
    def change(participant, checkpoint, make):
        if participant._name not in names:
            return
        if kind == "flipped labels":
            examples = participant._examples.conformed(checkpoint.card.data)
            participant._examples = replace(examples, labels=len(examples.schema.classes) - 1 - examples.labels)
        else:
            honest = make().train
            make().train = lambda *arguments: UPDATES[kind](honest(*arguments))

    return _trainers(change)


def slowed(seconds):
    """Each hospital's round of training takes so much longer."""

    def change(participant, _, make):
        quick = make().train
        make().train = lambda *arguments: time.sleep(seconds.get(participant._name, 0)) or quick(*arguments)

    return _trainers(change)
