"""SeaweedFS as a real S3 server on loopback, and a relay that can cut the way to it."""

import json
import select
import signal
import socket
import socketserver
import threading
from contextlib import suppress

import boto3
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError

from tests.support.servers import Process, free_port, tool

BUCKET = "models"
KEY, SECRET = "test-key", "test-secret"


class Seaweed(Process):
    stop_signal = signal.SIGKILL  # its data is thrown away, and its own shutdown is slow

    def __init__(self, folder):
        self.port = free_port()
        identity = {
            "name": "tests",
            "credentials": [{"accessKey": KEY, "secretKey": SECRET}],
            "actions": ["Admin", "Read", "Write", "List"],
        }
        (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
        options = {
            "ip": "127.0.0.1",
            "ip.bind": "127.0.0.1",
            "master.telemetry": "false",
            "master.peers": "none",
            "master.volumeSizeLimitMB": 64,
            "volume.minFreeSpace": "10MiB",
            "volume.max": 32,
            "dir": folder,
            "s3": "true",
            "s3.config": folder / "s3.json",
            "s3.port": self.port,
            "s3.port.iceberg": 0,
            "s3.port.grpc": free_port(),
        }
        for part in ("master", "volume", "filer"):
            options |= {f"{part}.port": free_port(), f"{part}.port.grpc": free_port()}
        self.s3 = boto3.client(
            "s3",
            endpoint_url=f"http://127.0.0.1:{self.port}",
            aws_access_key_id=KEY,
            aws_secret_access_key=SECRET,
            region_name="us-east-1",
            config=Config(retries={"total_max_attempts": 1}),
        )
        flags = [f"-{name}={value}" for name, value in options.items()]
        super().__init__([tool("weed"), "server", *flags], folder / "log", cwd=folder)
        self.until(self._stores, "SeaweedFS")

    def _stores(self):
        with suppress(BotoCoreError, ClientError):
            if not self.s3.list_buckets()["Buckets"]:
                self.s3.create_bucket(Bucket=BUCKET)
            return self.s3.put_object(Bucket=BUCKET, Key="probe", Body=b"probe")
        return False


def aws_settings(port):
    """With keys and an endpoint, boto3 looks nowhere else."""
    return {
        "AWS_ENDPOINT_URL_S3": f"http://127.0.0.1:{port}",
        "AWS_ACCESS_KEY_ID": KEY,
        "AWS_SECRET_ACCESS_KEY": SECRET,
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
    }


class Relay(socketserver.ThreadingTCPServer):
    """Passes connections on while `is_up`, and counts the bytes that come back."""

    daemon_threads = True

    def __init__(self, target_port):
        super().__init__(("127.0.0.1", 0), None)
        self.port, self._target = self.server_address[1], ("127.0.0.1", target_port)
        self.is_up, self.received = True, 0
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def finish_request(self, near, _):
        with suppress(OSError), socket.create_connection(self._target) as far:
            while True:
                [source, *_] = select.select([near, far], [], [])[0]
                if not (self.is_up and (block := source.recv(2**16))):
                    return
                self.received += len(block) * (source is far)
                (near if source is far else far).sendall(block)
