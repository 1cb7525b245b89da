FROM python:3.11-slim AS build
# Such as "[cluster]".
ARG EXTRAS=""
# The kernels are compiled for this processor type. "x86-64-v3" is faster, and needs AVX2 on each host.
ARG CPU=generic
ENV NUMBA_CPU_NAME=${CPU} NUMBA_CPU_FEATURES=""
WORKDIR /src
COPY . .
RUN python -m venv --without-pip /opt/streamer \
 && python -m pip --python /opt/streamer/bin/python install --no-cache-dir --constraint requirements.lock \
    --config-settings precompile=no ".${EXTRAS}" \
 && /opt/streamer/bin/python -I -m streamer.tools.precompile

FROM python:3.11-slim
ARG CPU=generic
COPY --from=build /opt/streamer /opt/streamer
RUN install -d -o 10001 -g 10001 /var/lib/streamer
ENV PATH=/opt/streamer/bin:$PATH \
    STREAMER_STATE_DIR=/var/lib/streamer \
    NUMBA_CPU_NAME=${CPU} \
    NUMBA_CPU_FEATURES="" \
    STREAMER_HTTP=0.0.0.0:8080
USER 10001:10001
VOLUME /var/lib/streamer
EXPOSE 8080
# Healthy means subscribed. http.client, unlike urllib, pays no heed to proxy variables.
HEALTHCHECK --interval=10s --timeout=5s --start-period=90s \
    CMD ["python", "-c", "import http.client as h, os; c = h.HTTPConnection('127.0.0.1:' + os.environ['STREAMER_HTTP'].split(':')[-1]); c.request('GET', '/readyz'); raise SystemExit(c.getresponse().status != 200)"]
ENTRYPOINT ["streamer"]
CMD ["serve"]
