"""What the grpcio client and server share. `script.rs` describes the service."""

PAUSE = 0.2
SERVICE = "peers.Script"


def encode(text: str) -> bytes:
    """A protobuf message whose first field is a string of under 128 bytes."""
    data = text.encode()
    assert len(data) < 128
    return bytes([0x0A, len(data)]) + data


def decode(message: bytes) -> str:
    return message[2:].decode()
