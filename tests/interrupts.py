"""Ctrl-C, sent to this process."""

import os
import signal
import threading
import time

import pytest


def seconds_to_stop(work, delay):
    """From the signal on, in processor time, which a busy machine does not stretch."""
    sent = []

    def interrupt():
        sent.append(time.process_time())
        os.kill(os.getpid(), signal.SIGINT)

    timer = threading.Timer(delay, interrupt)
    timer.start()
    try:
        with pytest.raises(KeyboardInterrupt):
            work()
    finally:
        timer.cancel()
    return time.process_time() - sent[0]
