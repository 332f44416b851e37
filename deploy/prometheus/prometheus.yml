# For docker-compose.yml. Elsewhere, put each sync's --listen address under targets, and keep the
# job's name: the alerts and the dashboard go by it.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [alerts.yml]

scrape_configs:
  - job_name: binhouse
    static_configs:
      - targets: ["capture:9440", "apply:9440"]
    # Looked up, because it exists only under the profile `cluster`.
    dns_sd_configs:
      - {names: [apply-cluster], type: A, port: 9440}
