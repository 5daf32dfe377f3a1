"""Every feature through every interface, then the server under load. `python -m benchmarks`"""

from benchmarks import interfaces, server

interfaces.main()
server.main()
