# docker compose up
# One Elasticsearch node with kuromoji at http://localhost:9200. It has no password, so only this machine may reach it.
services:
  elasticsearch:
    build:
      dockerfile_inline: |
        FROM elasticsearch:9.1.5
        RUN bin/elasticsearch-plugin install --batch analysis-kuromoji
    environment:
      discovery.type: single-node
      xpack.security.enabled: "false"
      ES_JAVA_OPTS: -Xms1g -Xmx1g
    ports: ["127.0.0.1:9200:9200"]
    volumes: ["data:/usr/share/elasticsearch/data"]
volumes:
  data:
