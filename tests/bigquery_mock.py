"""The parts of BigQuery's REST API (v2) that the sink uses, on loopback."""

import datetime
import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

_KEY = ("source", "id", "transcribed_at")


class BigQueryMock(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.table = None
        self.rows = []
        self.refused_ids = set()
        self.fails_after_insert = False
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def server_close(self):
        self.shutdown()
        super().server_close()

    def answer(self, method, path, body):
        if method == "GET" and re.search(r"/tables/\w+$", path):
            return (200, self.table) if self.table else _error(404, "notFound")
        if method == "POST" and path.endswith("/tables"):
            self.table = body | {"creationTime": "1772331007000"}
            return 200, self.table
        if method == "POST" and path.endswith("/insertAll"):
            return self._insert(body)
        if method == "POST" and path.endswith("/queries"):
            return self._query(body)
        return _error(400, "invalid")

    def _insert(self, body):
        errors = []
        for index, row in enumerate(entry["json"] for entry in body["rows"]):
            if row["id"] in self.refused_ids or not _fits(row, self.table["schema"]["fields"]):
                errors.append(
                    {"index": index, "errors": [{"reason": "invalid", "message": "Bad row."}]}
                )
            else:
                self.rows.append(row)
        if self.fails_after_insert:
            return _error(403, "accessDenied")
        return 200, {"insertErrors": errors} if errors else {}

    def _query(self, body):
        given = {p["name"]: p["parameterValue"] for p in body["queryParameters"]}
        first, last = (_moment(given[name]["value"]) for name in ("first", "last"))
        ids = {item["value"] for item in given["ids"]["arrayValues"]}
        found = [
            (row["source"], row["id"], str(round(1e6 * _moment(row["transcribed_at"]))))
            for row in self.rows
            if row["id"] in ids and first <= _moment(row["transcribed_at"]) <= last
        ]
        fields = {field["name"]: field for field in self.table["schema"]["fields"]}
        return 200, {
            "jobComplete": True,
            "queryId": "q",
            "schema": {"fields": [fields[name] for name in _KEY]},
            "totalRows": str(len(found)),
            "rows": [{"f": [{"v": value} for value in row]} for row in found],
        }


def _fits(row, fields):
    kinds = {
        "STRING": str,
        "TIMESTAMP": str,
        "INTEGER": int,
        "FLOAT": (int, float),
        "BOOLEAN": bool,
    }
    fields = {field["name"]: field for field in fields}
    return row.keys() <= fields.keys() and all(
        _fits(item, fields[name]["fields"])
        if fields[name]["type"] == "RECORD"
        else item is None or isinstance(item, kinds[fields[name]["type"]])
        for name, value in row.items()
        for item in (value if fields[name]["mode"] == "REPEATED" else [value])
    )


def _moment(text):
    return datetime.datetime.fromisoformat(text).timestamp()


def _error(code, reason):
    return code, {"error": {"code": code, "message": reason, "errors": [{"reason": reason}]}}


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "{}")
        status, reply = self.server.answer(self.command, urlsplit(self.path).path, body)
        content = json.dumps(reply).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    do_POST = do_GET

    def log_message(self, *args):
        pass
