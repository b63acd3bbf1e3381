# From the repository's root: docker build -f deploy/Dockerfile -t verbfleet .
FROM python:3.11-slim AS build
WORKDIR /source
COPY LICENSE README.md pyproject.toml requirements.lock ./
COPY verbfleet verbfleet
RUN python -m venv /opt/verbfleet \
    && /opt/verbfleet/bin/pip install --no-cache-dir --constraint requirements.lock '.[openlineage,postgres,s3]'

FROM python:3.11-slim
RUN useradd --uid 10001 --user-group --no-create-home verbfleet \
    && install -d -o verbfleet -g verbfleet /data /data/blobs /data/work
COPY --from=build /opt/verbfleet /opt/verbfleet
ENV PATH=/opt/verbfleet/bin:$PATH VERBFLEET_HOME=/data
USER 10001:10001
WORKDIR /data
ENTRYPOINT ["verbfleet"]
CMD ["worker"]
