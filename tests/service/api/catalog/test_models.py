"""Listing and searching models."""


def test_lists_are_paged_by_cursor(inproc_each_db, samples):
    client = inproc_each_db.client()
    for name in ("b", "模型", "a", "a", "a"):
        client.push(name, samples.model())

    def pages(path, key):
        page = {"next_cursor": ""}
        while page["next_cursor"] is not None:
            cursor = {"cursor": page["next_cursor"]} if page["next_cursor"] else {}
            page = client.http.get(path, params={"limit": 2} | cursor).json()
            yield [item[key] for item in page["items"]]

    assert list(pages("/models", "name")) == [["a", "b"], ["模型"]]
    assert list(pages("/models/a/versions", "version")) == [[3, 2], [1]]


def test_search_takes_its_text_literally(inproc_each_db, samples):
    client = inproc_each_db.client()
    for name in ("ocr", "asr"):
        client.push(name, samples.model())
    client.update_model("ocr", description="Reads 100% of Signs", tags={"team": "vision", "x": "y"})

    assert [[m.name for m in client.models(text)] for text in ("%", "signs", "_")] == [
        ["ocr"],
        ["ocr"],
        [],
    ]
    assert client.update_model("ocr", tags={"x": None}).tags == {"team": "vision"}
