"""The daemon's call handling, which knows no transport. Each piece of state has one owner.

| Class | Owns | Runs on |
|---|---|---|
| `Hub` | Which calls are open, and whether another may start | The event loop |
| `LiveCall` | One call's requests and events, and its `CallRecord` | The event loop |
| `Inbox` | One call's packets and jobs, on their way to the engine | The loop puts, the engine's thread takes |
| `EngineStream` | One call's decoder and engine call | The engine's thread |
| `Batcher` | Which streams are due, their total backlog, and the load | The event loop and the engine's thread |
| `CallAudit` | One call's attempts, whom it may accept, and its audit entries | The store's threads |
| `AuditWriter` | The entries that wait for the store, and whether it is up | A thread of its own |
"""
