import json
import logging
import sys

from hypha_infra import logs


def test_a_json_line_is_masked_and_quotes_no_error(monkeypatch):
    monkeypatch.setattr(logs, "SECRETS", {'pass"wörd'})
    try:
        raise KeyError("zeb" + "ra")
    except KeyError:
        said = ('pass"wörd', "番号4111111111111111です")
        record = logging.LogRecord("runs", logging.ERROR, "", 0, "Sent %s\nand %s", said, sys.exc_info())
    line = logs.JsonFormatter().format(record)
    entry = json.loads(line)
    assert ("\n" in line, "zebra" in line) == (False, False)
    assert (entry["level"], entry["logger"]) == ("ERROR", "runs")
    assert entry["message"] == "Sent [redacted]\nand 番号[redacted]です"
    assert entry["exception"].endswith("builtins.KeyError")
