"""The store's forget records. All are backed up, so that a re-import can never undo one."""

import os

import msgspec

from backstory.model import forgetting, layout
from backstory.model.errors import BadRecord
from backstory.model.forgetting import Forgotten, Record
from backstory.store.store import Store
from backstory.system import files


def load(store: Store) -> Forgotten:
    """The backup's records count whatever project they name, since they were checked on arrival."""
    records = {}
    for top, project in ((store.backup, None), (store.root, store.project)):
        for path in store.listed(layout.FORGOTTEN, top):
            if path not in records and layout.is_forget_record(path):
                try:
                    records[path] = forgetting.parse(Record, files.read(top / path), project)
                except BadRecord:
                    continue
    return Forgotten(records)


def mirror(store: Store, forgotten: Forgotten) -> None:
    """Put every record in both the store and its backup, under the store's project id."""
    for path, record in forgotten.records.items():
        data = files.read(store.backup / path)
        try:
            forgetting.parse(Record, data, None)
        except BadRecord:
            data = store.read(path)
        if record.project != store.project:
            record.project = store.project
            data = msgspec.json.encode(record) + b"\n"
        store.write(path, data)


def add(store: Store, record: Record) -> str:
    path = layout.forget_path(os.urandom(16).hex())
    # Noted apart from the record, whose own word on its author anyone could forge.
    files.replace(store.state / "authored", "\n".join([*authored(store), path]).encode())
    store.write(path, msgspec.json.encode(record) + b"\n")
    return path


def authored(store: Store) -> list[str]:
    return files.read_note(store.state / "authored").split()
