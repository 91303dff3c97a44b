# prometheus --config.file=dashboards/prometheus.yml

global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - alerts.yml

scrape_configs:
  # The CallboardDown alert looks for jobs whose names begin with "callboard".
  - job_name: callboard
    static_configs:
      # Each server's --admin address. List replicas one by one, never through a balancer.
      - targets: ["127.0.0.1:9464"]
