package pooler

import (
	"context"
	"net/http"
	"strconv"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
)

// statistic is a sum of columns of a SHOW.
type statistic struct {
	desc    *prometheus.Desc
	kind    prometheus.ValueType
	columns []string
	scale   float64
}

func perPool(name, help string, scale float64, columns ...string) statistic {
	desc := prometheus.NewDesc("howdah_pooler_"+name, help, []string{"database", "user"}, nil)
	return statistic{desc: desc, kind: prometheus.GaugeValue, columns: columns, scale: scale}
}

func perDatabase(name, help string, scale float64, column string) statistic {
	desc := prometheus.NewDesc("howdah_pooler_"+name, help, []string{"database"}, nil)
	return statistic{desc: desc, kind: prometheus.CounterValue, columns: []string{column}, scale: scale}
}

var (
	upDesc      = prometheus.NewDesc("howdah_pooler_up", "1 while PgBouncer answers.", nil, nil)
	holdingDesc = prometheus.NewDesc("howdah_pooler_holding", "1 while clients are held for a change of leader.",
		nil, nil)

	poolStatistics = []statistic{
		perPool("active_clients", "Clients that are served or idle.", 1, "cl_active"),
		perPool("waiting_clients", "Clients that wait for a server's connection.", 1, "cl_waiting"),
		perPool("active_servers", "Connections to the server that a client uses.", 1, "sv_active"),
		perPool("idle_servers", "Connections to the server that are free.", 1, "sv_idle", "sv_used", "sv_tested"),
		perPool("longest_wait_seconds",
			"How long the first waiting client has waited, in whole seconds.", 1, "maxwait"),
	}
	databaseStatistics = []statistic{
		perDatabase("transactions_total", "Transactions passed on.", 1, "total_xact_count"),
		perDatabase("queries_total", "Queries passed on.", 1, "total_query_count"),
		perDatabase("received_bytes_total", "Bytes from clients.", 1, "total_received"),
		perDatabase("sent_bytes_total", "Bytes to clients.", 1, "total_sent"),
		perDatabase("transaction_seconds_total", "Time spent in transactions.", 1e-6, "total_xact_time"),
		perDatabase("query_seconds_total", "Time spent in queries.", 1e-6, "total_query_time"),
		perDatabase("wait_seconds_total",
			"Time that clients waited for a server's connection.", 1e-6, "total_wait_time"),
	}
)

// Handler serves /metrics, and the kubelet's probes.
func (p *Pooler) Handler() http.Handler {
	registry, mux := prometheus.NewRegistry(), http.NewServeMux()
	prometheus.WrapRegistererWith(prometheus.Labels{"postgresql": p.Cluster}, registry).MustRegister(p)
	mux.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{}))
	mux.HandleFunc("GET /livez", func(http.ResponseWriter, *http.Request) {})
	// A pooler that holds its clients is ready, and so is one that cannot read the record any more.
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, r *http.Request) {
		if err := p.withConsole(r.Context(), func(context.Context, console) error { return nil }); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
		} else if !p.ready.Load() {
			http.Error(w, "no leader is known yet", http.StatusServiceUnavailable)
		}
	})
	return mux
}

// Describe implements prometheus.Collector.
func (p *Pooler) Describe(descs chan<- *prometheus.Desc) {
	descs <- upDesc
	descs <- holdingDesc
	for _, s := range append(poolStatistics, databaseStatistics...) {
		descs <- s.desc
	}
}

// Collect implements prometheus.Collector.
func (p *Pooler) Collect(out chan<- prometheus.Metric) {
	export := func(r row, statistics []statistic, labels ...string) {
		if r["database"] == "pgbouncer" {
			return // the console's own
		}
		for _, s := range statistics {
			var sum float64
			for _, column := range s.columns {
				value, _ := strconv.ParseFloat(r[column], 64)
				sum += value
			}
			// A client may ask for a database whose name is not UTF-8.
			if metric, err := prometheus.NewConstMetric(s.desc, s.kind, sum*s.scale, labels...); err == nil {
				out <- metric
			}
		}
	}
	err := p.withConsole(context.Background(), func(ctx context.Context, c console) error {
		pools, err := c.do(ctx, "SHOW POOLS")
		if err != nil {
			return err
		}
		for _, r := range pools {
			export(r, poolStatistics, r["database"], r["user"])
		}
		databases, err := c.do(ctx, "SHOW STATS")
		for _, r := range databases {
			export(r, databaseStatistics, r["database"])
		}
		return err
	})
	flag := map[bool]float64{true: 1}
	out <- prometheus.MustNewConstMetric(upDesc, prometheus.GaugeValue, flag[err == nil])
	out <- prometheus.MustNewConstMetric(holdingDesc, prometheus.GaugeValue, flag[p.holding.Load()])
}
