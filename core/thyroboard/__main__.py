from thyroboard.cli.main import app

app(prog_name="thyroboard")
