"""Everything that the plans of one run share, opened in order and closed in reverse."""

import asyncio
import sys
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, closing, suppress
from functools import partial
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Final

from msgspec.structs import replace

from ..contracts.binding import PROVIDER_LINK, Binding
from ..contracts.capabilities import store_protocols
from ..history.events import Doubted, Learnt, Noted
from ..history.log import PlanLog
from ..history.secrets import Secrets
from ..history.store import Recorder, learn
from ..hosts import Hosts
from ..links.builtin import BuiltIn
from ..links.protocol import Address, Injector
from ..model import faults
from ..model.terms import Terms
from ..rules.applicability import judgeable
from ..rules.rule import Rule
from ..targetfile.template import Unbound, fill_text
from ..transport.caps import Caps
from ..transport.client import Client, parse_url
from ..transport.outgoing import split_origin
from ..witness.faults import LONGEST_WAIT
from ..witness.intercept import Interceptor
from ..witness.provider import Provider
from ..witness.record import Record
from ..witness.server import Witness
from .callers import Callers
from .commands import Commands
from .deployment import Deployment
from .documents import Documents
from .network import Network, parse_address
from .options import Options
from .pool import Pool
from .probe import Prober
from .rewriting import Rewriter
from .stores import Stores
from .target_log import TargetLog

MAX_DOUBTS: Final = 10


class Session:
    deployment: Deployment
    network: Network
    callers: Callers
    provider: Provider
    stores: Stores

    def __init__(self, binding: Binding, options: Options, recorder: Recorder, secrets: Secrets):
        self.binding, self.options = binding, options
        self.recorder, self.secrets = recorder, secrets
        self.file, self.contract, self.profile = (
            binding.loaded.file,
            binding.contract,
            binding.profile,
        )
        self.folder = binding.loaded.folder
        self.values: dict[str, Any] = {**binding.environment, "python": sys.executable}
        target = self.file.target
        timeout = target.reply_within or _usual_reply_within(self.terms.provider_timeout)
        ca = self.folder / fill_text(target.ca, self.values) if target.ca else None
        self.client = Client(Hosts(options.allow_hosts), Caps(self.file.limits), timeout, ca)
        self.record = Record()
        # By when what ended plans did is taken to show in books that later plans read too.
        self.settled_by: dict[str | None, float] = {}
        self.witness: Witness | None = None
        self.interceptor: Interceptor | None = None
        self.documents = Documents(binding, self.client.hosts)
        self.rewriter = Rewriter(self.folder)
        self.pool = Pool(self.file, self.terms)
        self.prober: Prober | None = None
        self.commands: Commands | None = None  # for a target that is a command
        self.in_flight: set[PlanLog] = set()
        self.doubts: list[str] = []
        self._notes: set[str] = set()
        self.found_evidence: dict[
            str, str
        ] = {}  # by operation, where replies show the provider's id
        self.over_budget: set[str] = set()  # how the target words a 429 that is no rate limit
        self.next_plan = count(1).__next__
        self.silent_calls = 0  # in a row, with no fault to blame
        self.target_log = ""
        self.stopped: asyncio.Future[Exception] = asyncio.get_running_loop().create_future()

    @property
    def terms(self) -> Terms:
        return self.profile.terms

    @property
    def longest_wait(self) -> float:
        """How long a caller waits whose call is parked until the target gives up."""
        return max(LONGEST_WAIT, 2 * self.terms.provider_timeout) + self.client.timeout

    @property
    def rules(self) -> list[Rule]:
        """Those that can be judged, by what has been learnt so far."""
        return judgeable(self.binding.rules, self.terms)

    def learn(self, event: Learnt) -> None:
        self.recorder.record(event)
        self.profile = replace(self.profile, terms=learn(self.terms, event))
        self.provider.terms = self.terms
        if not self.file.target.reply_within:
            self.client.timeout = _usual_reply_within(self.terms.provider_timeout)

    def forgo(self, fault: str) -> None:
        """Plan no more of a fault that has turned out to be impossible."""
        terms = replace(self.terms, faults=self.terms.faults - {fault})
        self.profile = replace(self.profile, terms=terms)

    def forgo_store(self, link: str) -> None:
        stores = tuple(each for each in self.profile.stores if each != link)
        self.profile = replace(self.profile, stores=stores)
        for fault in () if stores else faults.STORE:
            self.forgo(fault)

    def note(self, note: str) -> None:
        if note not in self._notes:
            self._notes.add(note)
            self.recorder.record(Noted(note=self.secrets.scrub_everything(note)))

    def doubt(self, reason: str) -> None:
        reason = self.secrets.scrub_everything(reason)
        if reason not in self.doubts and len(self.doubts) < MAX_DOUBTS:
            self.doubts.append(reason)
            self.recorder.record(Doubted(reason=reason))

    def stop(self, error: Exception) -> None:
        """End the run, from a task that nothing awaits."""
        if not self.stopped.done():
            self.stopped.set_result(error)

    @asynccontextmanager
    async def opened(self) -> AsyncIterator[None]:
        async with AsyncExitStack() as cleanup:
            scratch = Path(
                cleanup.enter_context(
                    TemporaryDirectory(prefix="chargeproof-", ignore_cleanup_errors=True)
                )
            )
            (scratch / "state").mkdir()
            self.values["scratch"] = str(scratch / "state")
            cleanup.push_async_callback(self.client.close)
            cleanup.push_async_callback(self.rewriter.close)
            self._require_allowed_hosts()
            log = cleanup.enter_context(closing(TargetLog(scratch / "target.log", self.secrets)))
            self.deployment = Deployment(
                self.file.target, self.folder, self.values, self.client, log
            )
            urls = self.deployment.urls
            self.callers = Callers(
                self.file, self.folder, self.values, self.client, self.secrets, urls[0]
            )
            self.deployment.certificate = self.callers.certificate("owner")
            self.provider = Provider(
                self.file,
                self.terms,
                self.record,
                self.client,
                self.doubt,
                self.stop,
                self.values,
                urls,
            )
            self.stores = Stores(self.provider)
            if self.terms.truth == "probe":
                self.prober = Prober(self.provider, self.callers, self.folder)
            await self._open_links(cleanup)
            await self._open_witness(cleanup, scratch)
            cleanup.push_async_callback(self._close_target)
            if self.file.target.run:
                self.commands = Commands(self.file.target, self.folder, self.deployment, scratch)
                cleanup.callback(self.commands.close)
            await self.documents.load_while(self.deployment.start(), self.values, urls[0])
            yield

    def _require_allowed_hosts(self) -> None:
        """Before anything starts, so that a refusal never comes in mid-run."""
        file = self.file
        tables = {f"[setup.{name}]": each.request for name, each in file.setup.items()}
        tables |= {f"[operations.{name}]": each.request for name, each in file.operations.items()}
        lines = {**tables, "[probe]": file.probe and file.probe.request}
        for what, line in lines.items():
            with suppress(Unbound):  # not known yet, and checked when it is sent
                origin = split_origin((line or "").partition(" ")[2])[0]
                if "://" in (url := fill_text(origin, self.values)):
                    self.client.hosts.require(parse_url(url).host, what)
        if file.witness and file.witness.forward:
            host = parse_url(fill_text(file.witness.forward, self.values)).host
            self.client.hosts.require(host, "The witness's `forward`")
        for name, link in file.links.items():
            upstream = self._address(link.upstream, f"links.{name}.upstream")
            self.client.hosts.require(upstream.host, f"The link `{name}`")

    async def _open_links(self, cleanup: AsyncExitStack) -> None:
        injector: Injector = BuiltIn()
        if self.options.uses_toxiproxy:
            from ..links.toxiproxy import Toxiproxy

            injector = await Toxiproxy.start(self.options.toxiproxy_url, self.client.hosts)
        cleanup.push_async_callback(injector.close)
        self.network = Network(injector, self.client, cleanup)
        protocols = store_protocols(self.file)
        for name, link in self.file.links.items():
            listen = self._address(link.listen, f"links.{name}.listen")
            upstream = self._address(link.upstream, f"links.{name}.upstream")
            address = await self.network.open(name, listen, upstream, protocols.get(name))
            self.network.links[name][1].decide = partial(self.stores.decide, name)
            self.values[f"links.{name}"] = self._advertised(link.advertise, str(address))

    async def _open_witness(self, cleanup: AsyncExitStack, scratch: Path) -> None:
        self.values["witness"] = ""
        if not (table := self.file.witness):
            return
        self.witness = Witness(self.provider, self.secrets, self.rewriter.rewrite)
        cleanup.push_async_callback(self.witness.close)
        listen = self._address(table.listen, "witness.listen")
        proxied = PROVIDER_LINK in self.profile.links and PROVIDER_LINK not in self.file.links
        address = await self.witness.listen(Address("127.0.0.1", 0) if proxied else listen)
        if proxied:
            address = await self.network.open(PROVIDER_LINK, listen, address)
        self.values["witness"] = self._advertised(table.advertise, f"http://{address}")
        if "redirect" in self.terms.faults:
            await self.witness.listen_elsewhere(listen.host, self.values["witness"])
        if table.intercept:
            ca_file = self.folder / table.ca_file if table.ca_file else scratch / "ca.pem"
            at = self._address(table.proxy_listen, "witness.proxy-listen")
            self.interceptor = await Interceptor.open(
                at, table.intercept, self.witness.protocol, ca_file, self._refused_host
            )
            cleanup.push_async_callback(self.interceptor.close)
            self.deployment.extra_env = self.interceptor.environment(
                f"http://{self.interceptor.address}"
            )

    def _refused_host(self, host: str) -> None:
        self.doubt(
            f"The target tried to reach {host}, and the witness refused."
            " If that is its provider, add it to `intercept` in [witness]."
        )

    async def _close_target(self) -> None:
        try:
            await self.deployment.close()
        finally:
            self.target_log = self.deployment.log.text()

    def _address(self, template: str, setting: str) -> Address:
        return parse_address(fill_text(template, self.values), setting)

    def _advertised(self, template: str | None, actual: str) -> str:
        return fill_text(template, self.values).rstrip("/") if template else actual


def _usual_reply_within(provider_timeout: float) -> float:
    return 10 + 4 * provider_timeout
