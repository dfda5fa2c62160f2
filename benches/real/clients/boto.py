"""botocore in adaptive mode. ../run.py describes the arguments and the output."""

import os
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import botocore.config
import botocore.exceptions
import botocore.session


class Tally:
    def __init__(self) -> None:
        self.has_reply = False
        self.send = threading.local()
        self.refused_late: list[bool] = []

    def before_send(self, **_: Any) -> None:
        self.send.is_late = self.has_reply

    def after_send(self, response_dict: dict[str, Any] | None, **_: Any) -> None:
        if response_dict:
            self.has_reply = True
            self.refused_late.append(self.send.is_late and response_dict["status_code"] == 429)


def main(url: str, calls: str, workers: str) -> None:
    # It must talk to the loopback server alone, and read none of the user's settings.
    os.environ.update(
        AWS_EC2_METADATA_DISABLED="true",
        AWS_CONFIG_FILE=os.devnull,
        AWS_SHARED_CREDENTIALS_FILE=os.devnull,
    )
    os.environ.pop("AWS_PROFILE", None)
    client = botocore.session.get_session().create_client(
        "lambda",
        region_name="us-east-1",
        endpoint_url=url,
        aws_access_key_id="dummy",
        aws_secret_access_key="dummy",
        config=botocore.config.Config(
            retries={"mode": "adaptive"}, max_pool_connections=int(workers), proxies={}
        ),
    )
    tally = Tally()
    # Last, since the limiter waits in this same event.
    client.meta.events.register_last("before-send", tally.before_send)
    client.meta.events.register("response-received", tally.after_send)

    def finishes(_: int) -> bool:
        try:
            client.get_account_settings()
        except (botocore.exceptions.ClientError, botocore.exceptions.BotoCoreError):
            return False
        return True

    start = time.monotonic()
    with ThreadPoolExecutor(int(workers)) as pool:
        finished = sum(pool.map(finishes, range(int(calls))))
    print(finished, sum(tally.refused_late), time.monotonic() - start)


if __name__ == "__main__":
    main(*sys.argv[1:])
