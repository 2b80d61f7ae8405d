"""A device plugin with two pretend cards, which it passes in NVIDIA_VISIBLE_DEVICES as NVIDIA's own can.

The cards that are listed in /run/unhealthy-cards are unhealthy. Messages follow k8s.io/kubelet's v1beta1.
"""

import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc

SOCKETS = Path("/var/lib/kubelet/device-plugins")
OUR_SOCKET, UNHEALTHY = SOCKETS / "pretend-gpus.sock", Path("/run/unhealthy-cards")
CARDS = "GPU-aaaaaaaa-0000", "GPU-bbbbbbbb-1111"


def message(*values):
    """Protobuf, for strings and messages of under 128 bytes in fields 1, 2 and so on."""
    encoded = (value if isinstance(value, bytes) else value.encode() for value in values)
    return b"".join(bytes([number * 8 + 2, len(data)]) + data for number, data in enumerate(encoded, 1))


def list_and_watch(request, context):
    sent = None
    while context.is_active():
        if (unhealthy := UNHEALTHY.read_text()) != sent:
            devices = (message(card, "Unhealthy" if card in unhealthy else "Healthy") for card in CARDS)
            yield b"".join(map(message, devices))
            sent = unhealthy
        time.sleep(0.5)


def allocate(request, context):
    given = ",".join(card for card in CARDS if card.encode() in request)
    return message(message(message("NVIDIA_VISIBLE_DEVICES", given)))


def main():
    """It ends when a new kubelet has removed its socket, and systemd starts it again."""
    UNHEALTHY.touch()
    methods = {
        "GetDevicePluginOptions": grpc.unary_unary_rpc_method_handler(lambda request, context: b""),
        "ListAndWatch": grpc.unary_stream_rpc_method_handler(list_and_watch),
        "Allocate": grpc.unary_unary_rpc_method_handler(allocate),
    }
    server = grpc.server(ThreadPoolExecutor(4))
    server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler("v1beta1.DevicePlugin", methods)])
    with grpc.insecure_channel(f"unix://{SOCKETS}/kubelet.sock") as kubelet:
        grpc.channel_ready_future(kubelet).result(timeout=30)
        server.add_insecure_port(f"unix://{OUR_SOCKET}")
        server.start()
        registration = message("v1beta1", OUR_SOCKET.name, "nvidia.com/gpu")
        kubelet.unary_unary("/v1beta1.Registration/Register")(registration, timeout=30)
    while OUR_SOCKET.exists():
        time.sleep(0.5)
    server.stop(0).wait()


main()
