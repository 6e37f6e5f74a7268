"""Runs `python -P -m dygbench ARGUMENTS` in the run's fork server, or else in this process.

It is a script for `python -S` with few imports, so it starts in milliseconds. It represents the
job's process: it exits as the job does, and killing it kills the job.
"""

import marshal
import os
import signal
import socket
import sys
from contextlib import suppress

ADDRESS_VARIABLE = "DYGBENCH_FORK_SERVER_ADDRESS"
STARTED = b"S"


def run_in_server(address: str, arguments: list[str]) -> int | None:
    """The job's exit code, negative for a signal. None if the server did not start it."""
    with socket.socket(socket.AF_UNIX) as connection:
        try:
            connection.connect(address)
            socket.send_fds(connection, [b"\0"], [0, 1, 2])
            connection.sendall(marshal.dumps((arguments, os.path.realpath("."), dict(os.environ))))
            if connection.recv(1) != STARTED:
                return None
        except OSError:
            return None
        # The job is in this process group and gets Ctrl-C itself. It needs time to clean up.
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        return int(connection.makefile("rb").read() or 1)


def main() -> None:
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    address = os.environ.get(ADDRESS_VARIABLE)
    exit_code = run_in_server(address, sys.argv[1:]) if address else None
    if exit_code is None:
        os.execv(sys.executable, [sys.executable, "-P", "-m", "dygbench", *sys.argv[1:]])
    if exit_code < 0:
        with suppress(OSError):  # SIGKILL has no handler
            signal.signal(-exit_code, signal.SIG_DFL)
        signal.raise_signal(-exit_code)
    sys.exit(exit_code)


if __name__ == "__main__":
    main()
