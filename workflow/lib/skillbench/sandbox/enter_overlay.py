"""A launcher that mounts an overlay and opens the proxy's port, then executes bubblewrap.

Bubblewrap cannot do either: `--overlay` needs version 0.11, and it passes no socket out of its
network namespace. Both need only an unprivileged user namespace. This file is run as a script,
with the standard library alone:

    enter_overlay.py DIRECTORY MOUNT_OPTIONS CHANNEL_DESCRIPTOR PORT COMMAND...

The overlay is mounted at `DIRECTORY/merged`. Unless `CHANNEL_DESCRIPTOR` is -1, a socket that
listens on the loopback `PORT` of the new network namespace is sent over it.
"""

import ctypes
import fcntl
import os
import signal
import socket
import struct
import sys
from contextlib import suppress

SIOCSIFFLAGS = 0x8914
IFF_UP = 1


def main(directory: str, mount_options: str, channel: str, port: str, *command: str) -> None:
    """Enter new user, mount and network namespaces, set them up, and execute `command`."""
    libc = ctypes.CDLL(None, use_errno=True)
    user_id, group_id = os.getuid(), os.getgid()
    os.unshare(os.CLONE_NEWUSER | os.CLONE_NEWNS | os.CLONE_NEWNET)
    _write_setting("/proc/self/setgroups", "deny")
    _write_setting("/proc/self/uid_map", f"0 {user_id} 1")
    _write_setting("/proc/self/gid_map", f"0 {group_id} 1")
    os.chdir(directory)
    if libc.mount(b"overlay", b"merged", b"overlay", ctypes.c_ulong(0), mount_options.encode()):
        sys.exit(f"cannot mount an overlay: {os.strerror(ctypes.get_errno())}")
    # As in a container, any user may listen on any port.
    with suppress(OSError):
        _write_setting("/proc/sys/net/ipv4/ip_unprivileged_port_start", "0")
    with socket.socket() as listener:
        fcntl.ioctl(listener, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
        if int(channel) >= 0:
            listener.bind(("127.0.0.1", int(port)))
            listener.listen()
            with socket.socket(fileno=int(channel)) as channel_socket:
                socket.send_fds(channel_socket, [b"."], [listener.fileno()])
    # Python ignores these signals, and the program would inherit that.
    for signal_number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(signal_number, signal.SIG_DFL)
    os.execv(command[0], command)


def _write_setting(path: str, value: str) -> None:
    with open(path, "w") as file:  # noqa: PTH123
        file.write(value)


if __name__ == "__main__":
    main(*sys.argv[1:])
