import json
from pathlib import Path

from thyroboard.cases.repository import save_case
from thyroboard.cases.schema import Case


def test_a_meeting_from_its_agenda_to_its_minutes(run, monkeypatch, tmp_path):
    monkeypatch.setenv("THYROBOARD_HOME", str(tmp_path))
    for key in "ab":
        save_case(Case(id=key, label=f"Case {key}\x1b[2J"))
    meeting_id = run("meeting", "new", "4 March 2031", "a", "--attendee", "Surgery").stdout.strip()
    assert run("meeting", "decide", meeting_id, "b", "Observe").exit_code == 1
    run("meeting", "add", "2031-03-04", "b")
    run("meeting", "remove", meeting_id, "a")
    listed = json.loads(run("meeting", "list", "--json").stdout)
    assert listed == {"id": meeting_id, "date": "2031-03-04", "agenda": ["b"]}
    run("meeting", "decide", meeting_id, "b", "Lobectomy", "Tell Okafor", "--due", "6 weeks")

    minutes = run("meeting", "minutes", meeting_id).stdout
    assert "Decision: Lobectomy\n  Tell ██████\nDue 2031-04-15" in minutes
    assert "\x1b" not in minutes
    assert "Okafor" in run("meeting", "minutes", meeting_id, "--no-mask").stdout
    assert json.loads(run("case", "show", "b", "--json").stdout)["decision"].startswith("Lobectomy")
    run("meeting", "minutes", meeting_id, "minutes.pdf", "--with-cases")
    run("meeting", "deck", meeting_id, "deck.pptx")
    assert [Path(name).read_bytes()[:2] for name in ("minutes.pdf", "deck.pptx")] == [b"%P", b"PK"]

    action = json.loads(run("meeting", "actions", "--json").stdout)
    assert (action["case_id"], action["due_on"]) == ("b", "2031-04-15")
    run("meeting", "done", "b", action["key"])
    assert run("meeting", "actions").stdout == ""
