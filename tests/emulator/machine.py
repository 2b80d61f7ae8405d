"""The emulated machine. As a command, it answers the three verbs that tests would give `docker` on kind:

python -m tests.emulator.machine FOLDER exec|kill|start NODE [COMMAND...]
"""

import base64
import json
import socket
import sys
from contextlib import contextmanager

from tests.emulator import build
from tests.harness.processes import Process, wait_for

TAP = "tap0"


def boot(folder, disk):
    root = build.machine()
    return Process(
        [
            "qemu-system-x86_64",
            # Not KVM: nested in a virtual machine, it may start and then fail.
            *(
                "-accel",
                "tcg,thread=multi",
                "-cpu",
                "max,vendor=GenuineIntel",
                "-smp",
                "cores=3,threads=2",
                "-m",
                "4G",
            ),
            *("-nodefaults", "-display", "none", "-serial", "stdio"),
            *("-kernel", root / "vmlinuz", "-initrd", root / "initrd.img"),
            *("-append", "root=/dev/vda rw console=ttyS0 quiet net.ifnames=0 mitigations=off nowatchdog"),
            *("-drive", f"file={disk},format=raw,if=virtio,cache=unsafe"),
            *("-nic", f"tap,ifname={TAP},script=no,downscript=no,model=virtio-net-pci"),
            *("-qmp", f"unix:{folder}/monitor,server=on,wait=off"),
            *("-chardev", f"socket,id=agent,path={folder}/agent,server=on,wait=off"),
            *(
                "-device",
                "virtio-serial",
                "-device",
                "virtserialport,chardev=agent,name=org.qemu.guest_agent.0",
            ),
        ]
    )


@contextmanager
def _calls(path):
    """QEMU's monitor and its guest agent speak the same protocol."""
    with socket.socket(socket.AF_UNIX) as connection, connection.makefile("rw") as stream:
        connection.settimeout(300)
        connection.connect(path)

        def call(name, **arguments):
            print(json.dumps({"execute": name, "arguments": arguments}), file=stream, flush=True)
            reply = next(each for each in map(json.loads, stream) if each.keys() & {"return", "error"})
            assert "error" not in reply, reply
            return reply["return"]

        yield call


def _execute(folder, program, *arguments):
    with _calls(f"{folder}/agent") as call:
        process = call("guest-exec", path=program, arg=arguments, **{"capture-output": True})
        result = wait_for(
            lambda: (status := call("guest-exec-status", **process))["exited"] and status,
            program,
            timeout=300,
        )
    sys.stdout.buffer.write(base64.b64decode(result.get("out-data", "")))
    sys.stderr.buffer.write(base64.b64decode(result.get("err-data", "")))
    return result.get("exitcode", 1)


def main(folder, verb, node, *command):
    if verb == "exec":
        return _execute(folder, *command)
    with _calls(f"{folder}/monitor") as call:
        for name in ("qmp_capabilities", *{"kill": ["stop"], "start": ["system_reset", "cont"]}[verb]):
            call(name)
    return 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
