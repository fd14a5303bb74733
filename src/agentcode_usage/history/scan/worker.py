"""A worker process: parcels in on standard input, deliveries out on standard output."""

import gc
import os
import pickle
import sys

import msgspec

from agentcode_usage.history.ledger.batch import Intake
from agentcode_usage.history.scan.reading import prepare_for_long_read, read_parcel


def main() -> None:
    gc.set_threshold(200_000)
    prepare_for_long_read()
    with open(os.dup(1), "wb") as output:
        os.dup2(2, 1)  # a plugin's `print` must not land among the deliveries
        home, parcels = pickle.load(sys.stdin.buffer)
        intake = Intake(home)
        for parcel in parcels:
            for delivery in read_parcel(parcel, intake):
                pickle.dump(msgspec.msgpack.encode(delivery), output)
                output.flush()
