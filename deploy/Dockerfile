# From the repository's root: docker build --file deploy/Dockerfile --tag turnstep .
FROM python:3.13-slim AS build
RUN install -d -o 10001 -g 10001 /opt/turnstep
USER 10001:10001
COPY --chown=10001:10001 . /src
# `embeddings` is large, and only some agents use it: --build-arg EXTRAS=embeddings,redis,serve
ARG EXTRAS=mcp,otlp,redis,salesforce,serve
ENV HF_HOME=/opt/turnstep/huggingface
RUN python -m venv /opt/turnstep \
    && /opt/turnstep/bin/pip install --quiet --no-cache-dir "/src[$EXTRAS]"
# A pod's files are read-only, so it could not download the default embedding model for itself.
RUN case "$EXTRAS" in *embeddings*) /opt/turnstep/bin/python -c \
    "from turnstep.steps.embeddings import local, sources; local.LocalModel(sources.DEFAULT_MODEL)" ;; esac

FROM python:3.13-slim
COPY --from=build --chown=0:0 /opt/turnstep /opt/turnstep
ENV PATH=/opt/turnstep/bin:$PATH PYTHONUNBUFFERED=1 HF_HOME=/opt/turnstep/huggingface
USER 10001:10001
# turnstep.toml, and the scripts and modules that it names, are mounted or copied here.
WORKDIR /app
ENTRYPOINT ["turnstep"]
CMD ["worker"]
