# From the repository's root: docker build --file deploy/Dockerfile --tag foldline .
FROM python:3.13-slim AS build
COPY . /source
RUN python -m venv /opt/foldline && /opt/foldline/bin/pip install --no-cache-dir /source

FROM python:3.13-slim
COPY --from=build /opt/foldline /opt/foldline
RUN useradd --uid 10001 foldline && install --directory --owner foldline --mode 700 /data
USER foldline
ENV PATH=/opt/foldline/bin:$PATH FOLDLINE_DATA=/data FOLDLINE_REQUEST_LOG=all
VOLUME /data
EXPOSE 8000
HEALTHCHECK CMD ["python", "-c", "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/healthz', timeout=10)"]
ENTRYPOINT ["foldline"]
CMD ["serve", "--host", "0.0.0.0"]
