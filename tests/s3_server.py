"""moto's S3 server on loopback, with a record of its requests and a way to make some fail."""

import logging
import threading
from contextlib import ExitStack

import boto3
from moto.moto_server.werkzeug_app import DomainDispatcherApplication, create_backend_app
from werkzeug.serving import make_server
from werkzeug.wrappers import Request, Response

KEY, SECRET = "KEYOFTHETESTS", "secret-of-the-tests"


class S3Server(ExitStack):
    def __init__(self, config):
        super().__init__()
        logging.getLogger("werkzeug").setLevel(logging.ERROR)
        self._moto = DomainDispatcherApplication(create_backend_app)
        server = make_server("127.0.0.1", 0, self._serve, threaded=True)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        self.callback(server.shutdown)
        self.endpoint = f"http://127.0.0.1:{server.port}"
        settings = (
            f"aws_access_key_id = {KEY}\naws_secret_access_key = {SECRET}\nregion = us-east-1"
        )
        config.write_text(f"[default]\nendpoint_url = {self.endpoint}\n{settings}\n")
        config.chmod(0o644)
        self.client = boto3.client(
            "s3", "us-east-1", endpoint_url=self.endpoint,
            aws_access_key_id=KEY, aws_secret_access_key=SECRET,
        )  # fmt: skip

    def reset(self, bucket):
        self.name, self.uri, self.requests = bucket, f"s3://{bucket}", []
        self.intercept = lambda request: None  # which may give a status to fail with
        self.client.create_bucket(Bucket=bucket)
        self.requests.clear()

    def names(self):
        pages = self.client.get_paginator("list_objects_v2").paginate(Bucket=self.name)
        return [item["Key"] for page in pages for item in page.get("Contents", ())]

    def uploads(self):
        return self.client.list_multipart_uploads(Bucket=self.name).get("Uploads", [])

    def get(self, key):
        return self.client.get_object(Bucket=self.name, Key=key)["Body"].read()

    def put(self, key, data):
        self.client.put_object(Bucket=self.name, Key=key, Body=data)

    def _serve(self, environment, respond):
        self.requests.append(request := Request(environment))
        if not (status := self.intercept(request)):
            return self._moto(environment, respond)
        request.get_data()
        body = f"<Error><Code>Refused</Code><Message>{KEY} at {self.endpoint}</Message></Error>"
        return Response(body, status)(environment, respond)
