# Foldline on PostgreSQL. docs/deploying.md has the commands.
name: foldline

services:
  foldline:
    build:
      context: ..
      dockerfile: deploy/Dockerfile
    environment:
      DATABASE_URL: postgresql://foldline:${POSTGRES_PASSWORD}@postgres/foldline
      FOLDLINE_SECRET: ${FOLDLINE_SECRET:?Make one with openssl rand -hex 32, and keep it}
      FOLDLINE_URL: ${FOLDLINE_URL:-http://127.0.0.1:8000}
      FOLDLINE_PROXIES: ${FOLDLINE_PROXIES:-0}
      FOLDLINE_ALLOWED_HOSTS: foldline
    ports:
      - 127.0.0.1:8000:8000
    volumes:
      - data:/data
    depends_on:
      postgres:
        condition: service_healthy
    stop_grace_period: 20s
    restart: unless-stopped

  postgres:
    image: postgres:17
    environment:
      POSTGRES_USER: foldline
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?Make one with openssl rand -hex 16}
    volumes:
      - postgres:/var/lib/postgresql/data
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, foldline]
      interval: 2s
      retries: 30
    restart: unless-stopped

volumes:
  data:
  postgres:
