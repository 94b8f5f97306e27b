"""Where each message goes. `device` may be the wildcard "+"."""


def events(device: str) -> str:
    return f"trapline/{device}/events"


def alerts(device: str) -> str:
    return f"trapline/{device}/alerts"


def name(device: str, bundle: str, taxon: int | str) -> str:
    return f"trapline/{device}/names/{bundle}/{taxon}"


def status(device: str) -> str:
    return f"trapline/{device}/status"


def heartbeat(device: str) -> str:
    return f"trapline/{device}/heartbeat"


def receipt(device: str) -> str:
    return f"trapline/{device}/receipt"


def gone(device: str) -> str:
    return f"trapline/{device}/gone"


def effort(device: str) -> str:
    return f"trapline/{device}/effort"


def request(device: str) -> str:
    return f"trapline/{device}/request"


def pictures(device: str) -> str:
    return f"trapline/{device}/pictures"


def decoded(device: str) -> str:
    return f"trapline/{device}/decoded"


def device_of(topic: str) -> str:
    return topic.split("/")[1]
