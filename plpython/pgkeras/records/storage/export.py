"""Writes shards one after the other, and then the manifest."""

from contextlib import ExitStack

from pgkeras.records import codecs
from pgkeras.records.batch import Outgoing
from pgkeras.records.export_plan import ExportPlan
from pgkeras.records.storage import Access
from pgkeras.records.storage.listing import manifest_of


class Export:
    def __init__(self, access: Access, plan: ExportPlan) -> None:
        self.plan, self._names, self._shard = plan, list[str](), ExitStack()
        self.storage = access.storage(plan.manifest or plan.folder, writes=True)
        self.is_whole = False

    def write(self, shard: int, batch: Outgoing) -> None:
        if shard == len(self._names):
            self._end_shard()
            self._names.append(self.plan.shard_name(shard))
            self._sink = self.storage.create(self.plan.folder.child(self._names[-1]), self.plan)
            self._write = self._shard.enter_context(codecs.writing(self._sink, self.plan.format))
        self._write(batch)

    def finish(self) -> None:
        self._end_shard()
        if self.plan.manifest:
            sink = self.storage.create(self.plan.manifest, self.plan)
            sink.write(manifest_of(self.plan.folder, self._names))
            sink.finish()
        self.is_whole = True

    def _end_shard(self) -> None:
        if self._names:
            self._shard.close()
            self._sink.finish()
