//go:build e2e

package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/howdah-pg/howdah/test/support/porttest"
	"github.com/howdah-pg/howdah/test/support/promtest"
	"github.com/howdah-pg/howdah/test/support/wait"
)

const monitoringDir = "manifests/monitoring/"

// byAnnotations is the usual job of a Prometheus that goes by them.
const byAnnotations = `
  - job_name: annotated
    kubernetes_sd_configs: [{role: pod}]
    relabel_configs:
      - {source_labels: [__meta_kubernetes_pod_annotation_prometheus_io_scrape], regex: "true", action: keep}
      - {source_labels: [__meta_kubernetes_pod_ip, __meta_kubernetes_pod_annotation_prometheus_io_port],
         separator: ":", target_label: __address__}
      - {action: labelmap, regex: __meta_kubernetes_pod_label_(.+)}
      - {source_labels: [__meta_kubernetes_namespace], target_label: namespace}
      - {source_labels: [__meta_kubernetes_pod_name], target_label: pod}
`

// byDNS finds the members through their headless Services, and is given the other pods.
const byDNS = `
global: {scrape_interval: 15s, evaluation_interval: 15s}
rule_files: [alerts.yaml]
scrape_configs:
  - job_name: howdah
    dns_sd_configs: [{type: A, port: 8008, refresh_interval: 15s,
      names: [shop-pods.%s.svc.cluster.local, shop-pods.%s.svc.cluster.local]}]
    relabel_configs: [{source_labels: [__meta_dns_name], regex: '[^.]+\.([^.]+)\..*', target_label: namespace}]
  - job_name: others
    static_configs: [{targets: [%s], labels: {namespace: howdah-system}}, {targets: [%s], labels: {namespace: %[1]s}}]
`

// prometheus is a real one, with the shipped rules.
type prometheus struct {
	t                *testing.T
	program, address string
}

// observers must all see the same.
type observers []prometheus

// observe starts two. Debian's build cannot ask Kubernetes' API, and so uses DNS.
// conda-forge's can, and scrapes each pod twice: as shipped, and by annotations.
func observe(t *testing.T, one, other shop) observers {
	shipped, err := os.ReadFile(monitoringDir + "prometheus.yaml")
	if err != nil {
		t.Fatal(err)
	}
	confined := fmt.Sprintf("role: pod, kubeconfig_file: %q, namespaces: {names: [%s, %s, howdah-system]}",
		os.Getenv("KUBECONFIG"), one.namespace, other.namespace)
	targets := func(port, which string) string {
		return one.kubectl("get", "pods", which, "--field-selector=status.phase=Running",
			`-ojsonpath={range .items[*]}"{.status.podIP}:`+port+`",{end}`)
	}
	operators, poolers := targets("8080", "--namespace=howdah-system"), targets("8008",
		"--selector=app.kubernetes.io/component=pooler")
	return observers{
		startPrometheus(t, "prometheus", fmt.Sprintf(byDNS, one.namespace, other.namespace, operators, poolers)),
		startPrometheus(t, "/opt/howdah/prometheus/bin/prometheus",
			strings.ReplaceAll(string(shipped)+byAnnotations, "role: pod", confined)),
	}
}

func startPrometheus(t *testing.T, program, config string) prometheus {
	p, dir := prometheus{
		t,
		promtest.Program(t, program),
		fmt.Sprint("127.0.0.1:", porttest.Free(t, "127.0.0.1")),
	}, t.TempDir()
	rules, err := filepath.Abs(monitoringDir + "alerts.yaml")
	config = strings.NewReplacer("15s", "3s", "alerts.yaml", rules).Replace(config)
	err = errors.Join(err, os.WriteFile(dir+"/config", []byte(config), 0o600))
	if err != nil {
		t.Fatal(err)
	}
	var log strings.Builder
	server := exec.Command(p.program, "--config.file="+dir+"/config", "--storage.tsdb.path="+dir+"/data",
		"--web.listen-address="+p.address)
	server.Stderr, server.SysProcAttr = &log, &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	if err := server.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(p.query(`{__name__=~"up|ALERTS|howdah_leading|howdah_reason|howdah_postgres_up"}`))
		}
		_ = server.Process.Kill()
		_ = server.Wait()
		if t.Failed() {
			t.Log(log.String())
		}
	})
	return p
}

type sample struct {
	Metric map[string]string
	Value  json.RawMessage
}

func (p prometheus) query(expression string) ([]sample, error) {
	response, err := http.PostForm("http://"+p.address+"/api/v1/query", url.Values{"query": {expression}})
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	var answer struct {
		Error string
		Data  struct{ Result []sample }
	}
	err = json.NewDecoder(response.Body).Decode(&answer)
	if answer.Error != "" {
		err = errors.New(answer.Error)
	}
	return answer.Data.Result, err
}

// await waits until a query gives data.
func (all observers) await(expression string) {
	for _, p := range all {
		p.t.Helper()
		wait.For(p.t, expression+" in "+p.program, func() error {
			if samples, err := p.query(expression); len(samples) == 0 {
				return errors.Join(err, errors.New("there is no data"))
			}
			return nil
		})
	}
}

func (all observers) expectNone(expression string) {
	for _, p := range all {
		p.t.Helper()
		if samples, err := p.query(expression); len(samples) > 0 || err != nil {
			p.t.Errorf("%s gives %s in %s: %v", expression, samples, p.program, err)
		}
	}
}

func TestPrometheusSeesFailover(t *testing.T) {
	s, _ := newBackedUpShop(t, "  version: 15\n",
		"  version: 15\n  instances: 2\n  durability: {mode: strict}\n  pooler: {instances: 1}\n")
	namesake := newNamespace(t)
	namesake.apply(strings.Replace(example(t, ""), "instances: 3", "instances: 1", 1))
	p := observe(t, s, namesake)
	ours := `namespace="` + s.namespace + `", postgresql="shop"`
	theirs := `namespace="` + namesake.namespace + `", postgresql="shop"`
	p.await("sum(min by (member) (howdah_postgres_up{" + ours + "})) == 2")
	p.await("howdah_leading{" + theirs + "} == 1")
	p.await(`howdah_cluster_phase{phase="Running", postgresql_` + ours + "} == 1")
	for _, job := range []string{"howdah", "annotated"} {
		p[1:].await(
			fmt.Sprintf(`count(howdah_term{job=%q, %s}) == 2 and count(howdah_cluster_phase{job=%[1]q})`, job, ours),
		)
	}

	s.crashLeader()
	leader := s.resource().Status.Leader
	p.await(fmt.Sprintf(`howdah_leading{%s, member=%q} == 1`, ours, leader))
	p.await(`ALERTS{alertname="HowdahFailedOver", alertstate="firing", ` + ours + "}")
	p.await("sum(howdah_failover_duration_seconds_sum{" + ours + "}) > 0")
	logs := s.kubectl("logs", leader)
	if !strings.Contains(logs, `"member":"`+leader+`","msg":"database system is ready to accept connections"`) {
		t.Errorf("the new leader's log is:\n%s", logs)
	}

	// The only standby hangs, while its agent still answers.
	standby := map[string]string{"shop-0": "shop-1", "shop-1": "shop-0"}[leader]
	signal := func(name string) {
		s.kubectl("exec", standby, "--", "sh", "-c",
			`for p in /proc/[0-9]*; do read -r name <$p/comm && [ "$name" = `+
				`postgres ] && kill -`+name+` ${p#/proc/}; done; true`)
	}
	blocked := `ALERTS{alertname="HowdahCommitsBlocked", alertstate="firing", ` + ours + "}"
	wait.For(t, "the standby to hang with a receiver of its own", func() error {
		signal("STOP")
		// An agent that takes the WAL in its place, as it may after a start, would go on acknowledging.
		_, err := s.try("exec", standby, "--", "sh", "-c", "grep -qs 'walreceive[r]' /proc/[0-9]*/cmdline")
		if err != nil {
			signal("CONT")
		}
		return err
	})
	p.await(fmt.Sprintf(`howdah_postgres_up{%s, member=%q} == 0`, ours, standby))
	p.await(blocked)
	signal("CONT")
	p.await("absent(" + blocked + ")")
	s.write(addRows)
	s.awaitSQL(s.secret("app", "pooler-uri")+unprepared, "current_user", "app")
	p.expectNone(`last_over_time(ALERTS{alertname=~"HowdahCommitsBlocked|HowdahFailedOver", ` + theirs + "}[1h])")

	variables := strings.NewReplacer("$namespace", s.namespace, "$postgresql", "shop", "$__rate_interval", "1m",
		"$__range", "1h")
	for _, query := range promtest.Queries(t, monitoringDir+"dashboard.json") {
		p.await(variables.Replace(query))
	}
	p.expectNone(`count({exported_namespace!=""}) or count({exported_pod!=""}) or count({exported_job!=""}) or ` +
		`count({exported_instance!=""})`)
	promtest.Check(t, s.metrics(leader))
}
