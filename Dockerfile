# Serves what `gen export` has written. See docs/export.md.
#   docker build --tag gen-serve .
#   docker run --read-only --publish 8000:8000 --env GEN_SERVE_TOKEN --volume "$PWD/exports/intents:/model:ro" gen-serve
FROM python:3.11-slim AS build
# For a T5 or a BART, add --build-arg EXTRAS=[ctranslate2].
ARG EXTRAS=""
COPY . /source
RUN python -m venv /opt/gen
RUN /opt/gen/bin/pip install --no-cache-dir --no-compile "/source/predict${EXTRAS}"
# Python cannot store bytecode on a read-only disk, so what a server imports is compiled now.
RUN /opt/gen/bin/python -m compileall -q /opt/gen/lib/python3.11/site-packages/gen
RUN ORT_DISABLE_TELEMETRY=1 /opt/gen/bin/python -c "import gen.cli, gen.serving.server, onnxruntime"

FROM python:3.11-slim
COPY --from=build /opt/gen /opt/gen
ENV PATH=/opt/gen/bin:$PATH
USER 65532:65532
EXPOSE 8000
HEALTHCHECK CMD ["python", "-c", "import urllib.request; urllib.request.urlopen('http://127.0.0.1:8000/health', timeout=5)"]
ENTRYPOINT ["gen", "serve", "--run", "/model", "--host", "0.0.0.0"]
