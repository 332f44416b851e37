apiVersion: 1
providers:
  - name: binhouse
    type: file
    options: {path: /etc/grafana/dashboards}
