"""Ranges and ETags, as HTTP clients expect them."""

import hashlib

from tests.support.models import network


def test_an_edited_version_downloads_in_ranges_on_one_connection(server, client, name, samples):
    client.push(name, network(samples), standardize=True)
    url = f"/models/{name}/versions/2/files/model.onnx"
    with server.http() as http:
        whole = http.get(url)
        data, etag = whole.content, whole.headers["ETag"]
        assert etag == f'"{hashlib.sha256(data).hexdigest()}"'

        for asked, part in [
            ("0-0", data[:1]),
            ("100-1500000", data[100:1_500_001]),
            ("-7", data[-7:]),
            ("-999999999", data),
            ("5000000-999999999", data[5_000_000:]),
        ]:
            answer = http.get(url, headers={"Range": f"bytes={asked}", "If-Range": etag})
            assert (answer.status_code, answer.content == part) == (206, True)
        assert http.get(url, headers={"Range": "bytes=0-0", "If-Range": '"old"'}).content == data
        past = http.get(url, headers={"Range": f"bytes={len(data)}-"})
        assert (past.status_code, past.headers["Content-Range"]) == (416, f"bytes */{len(data)}")
        assert http.get(url, headers={"If-None-Match": etag}).status_code == 304
        assert http.head(url).headers["Content-Length"] == str(len(data))
        assert http.get(url).content == data
