# skillbench with a working sandbox. "Containers" in docs/isolation.md says how to run it.
# BASE is any Debian or Ubuntu image whose python3 is 3.14 and has venv.
ARG BASE=python:3.14-slim
FROM ${BASE} AS tools

RUN apt-get update \
    && DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends \
        bubblewrap ca-certificates g++ git \
    && rm -rf /var/lib/apt/lists/*

# envs/dev.txt adds the test tools.
ARG PINS=envs/harness.txt
COPY ${PINS} /tmp/pins.txt
RUN python3 -m venv /opt/skillbench \
    && /opt/skillbench/bin/pip install --no-cache-dir --no-deps --requirement /tmp/pins.txt
ENV PATH=/opt/skillbench/bin:${PATH}

# Built apart, so that the tasks' solutions lie only where they are installed, which the sandbox
# hides. Copied and not mounted, since Podman's cache misses a change in a mounted directory.
FROM tools AS wheel
COPY . /source
RUN pip wheel --no-cache-dir --no-deps --wheel-dir /dist /source

FROM tools
COPY --from=wheel /dist /tmp/dist
RUN pip install --no-cache-dir --no-deps /tmp/dist/*.whl && rm -r /tmp/dist

# The home is open to all, so that the container can run as the owner of the study's directory.
RUN useradd --create-home --shell /bin/bash user && chmod 1777 /home/user
ENV HOME=/home/user
USER user
WORKDIR /study
CMD ["bash"]
