# From the repository's root: docker build --file deploy/Dockerfile --tag turnstep .
FROM python:3.13-slim AS build
RUN install -d -o 10001 -g 10001 /opt/turnstep
USER 10001:10001
COPY --chown=10001:10001 . /src
RUN python -m venv /opt/turnstep \
    && /opt/turnstep/bin/pip install --quiet --no-cache-dir "/src[mcp,otlp,redis,salesforce,serve]"

FROM python:3.13-slim
COPY --from=build --chown=0:0 /opt/turnstep /opt/turnstep
ENV PATH=/opt/turnstep/bin:$PATH PYTHONUNBUFFERED=1
USER 10001:10001
# turnstep.toml, and the scripts and modules that it names, are mounted or copied here.
WORKDIR /app
ENTRYPOINT ["turnstep"]
CMD ["worker"]
