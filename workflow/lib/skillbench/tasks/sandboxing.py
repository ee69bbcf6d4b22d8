"""Apply a task's image, user, variables, limits and network to a sandbox."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from skillbench.sandbox.base import HARNESS_DIRECTORY, ImageRoot, SandboxSpec
from skillbench.sandbox.package_indexes import PackageIndexes
from skillbench.sandbox.proxy import AllowList, Fetch, serve_proxy
from skillbench.tasks.images import ImageDirectory
from skillbench.tasks.task import Phase, Task

type PhaseName = Literal["agent", "solution", "tests"]

DEFAULT_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
CERTIFICATES_MOUNT = "certificates.pem"
CERTIFICATE_VARIABLES = (
    "CURL_CA_BUNDLE",
    "NODE_EXTRA_CA_CERTS",
    "PIP_CERT",
    "REQUESTS_CA_BUNDLE",
    "SSL_CERT_FILE",
)


@dataclass(frozen=True)
class TaskResources:
    """What a study provides to the tasks that have an image."""

    cache_directory: Path = Path()
    package_indexes: PackageIndexes = PackageIndexes()  # noqa: RUF009
    allowed_hosts: tuple[str, ...] = ()
    """The hosts that the study adds to the package indexes."""

    def get_image_directory(self, task: Task) -> ImageDirectory:
        """Return the directory of the image of `task`, which must define one."""
        assert task.image
        return ImageDirectory.from_definition(task.image, self.cache_directory)


@contextmanager
def apply_task_environment(
    spec: SandboxSpec,
    task: Task,
    phase_name: PhaseName,
    resources: TaskResources,
    *,
    has_skills: bool,
    extra_layers: Sequence[Path] = (),
    on_fetch: Callable[[Fetch], None] = lambda fetch: None,
) -> Iterator[SandboxSpec]:
    """Yield `spec` for one phase of `task`, and serve its proxy meanwhile if it has a network.

    `has_skills` adds the image's copies of the task's skills, and `extra_layers` go above them.
    `on_fetch` gets each request to the proxy. Raise `UserError` if the image is not built.
    """
    environment = task.environment
    if environment is None:
        yield replace(spec, variables={**spec.variables, **task.variables})
        return
    phase: Phase = getattr(environment, phase_name)
    spec = replace(
        spec,
        working_directory=environment.working_directory or spec.working_directory,
        variables={**spec.variables, **phase.variables},
        memory_mb=environment.memory_mb or spec.memory_mb,
        disk_mb=environment.disk_mb or spec.disk_mb,
    )
    if task.image is None:
        yield spec
        return
    directory = resources.get_image_directory(task)
    manifest = directory.load_manifest()
    user = manifest.get_user(phase.user)
    defaults = {"HOME": user.home, "PATH": DEFAULT_PATH, "HOSTNAME": "sandbox"}
    layers = [*extra_layers, *directory.list_layers(has_skills=has_skills)]
    spec = replace(
        spec,
        image=ImageRoot(layers, user.user_id, user.group_id),
        working_directory=manifest.working_directory,
        variables={**defaults, **manifest.variables, **spec.variables},
    )
    if not phase.has_network:
        yield spec
        return
    indexes = resources.package_indexes
    allow_list = AllowList(
        (*indexes.hosts, *resources.allowed_hosts), manifest.index_hosts, phase.allowed_hosts
    )
    variables = {**indexes.variables, **spec.variables, **allow_list.build_variables()}
    shared = dict(spec.shared)
    if indexes.certificate_file:
        shared[CERTIFICATES_MOUNT] = indexes.certificate_file
        mount_point = f"{HARNESS_DIRECTORY}/{CERTIFICATES_MOUNT}"
        variables |= dict.fromkeys(CERTIFICATE_VARIABLES, mount_point)
    with serve_proxy(allow_list, on_fetch) as channel:
        yield replace(spec, shared=shared, variables=variables, proxy_channel=channel)
