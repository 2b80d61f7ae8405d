# Any image with Python 3.11 or later as python3, venv included.
ARG BASE_IMAGE=docker.io/library/python:3.13-slim

FROM ${BASE_IMAGE} AS build
COPY pyproject.toml setup.cfg README.md /src/
COPY extender /src/extender
RUN python3 -m venv /opt/extender \
 && /opt/extender/bin/pip install --no-cache-dir /src \
 && /opt/extender/bin/pip uninstall --yes pip

FROM ${BASE_IMAGE}
COPY --from=build /opt/extender /opt/extender
ENV PATH=/opt/extender/bin:/usr/local/bin:/usr/bin:/bin
USER 65532:65532
EXPOSE 8888 8443
ENTRYPOINT ["extender"]
CMD ["--help"]
