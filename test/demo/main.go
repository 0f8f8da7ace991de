// Command demo creates the example cluster, kills its primary under a writing
// client, and prints what the client saw. It runs from the repository's root.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"strings"
	"time"

	"github.com/howdah-pg/howdah/test/support/writer"
)

const example = "manifests/examples/shop.yaml"

// place is somewhere to run the example.
type place interface {
	create(ctx context.Context) (uri string, err error)
	killPrimary(ctx context.Context) (what string, err error)
	cleanUp()
}

func main() {
	where := map[string]place{"kube": kube{}, "local": &local{}}[os.Args[len(os.Args)-1]]
	if where == nil {
		fmt.Fprintln(os.Stderr, "usage: demo kube|local")
		os.Exit(2)
	}
	if err := show(where); err != nil {
		fmt.Fprintln(os.Stderr, "demo:", err)
		os.Exit(1)
	}
}

func show(where place) error {
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Minute)
	defer cancel()
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt)
	defer stop()
	defer where.cleanUp()

	fmt.Println("Creating the cluster of", example)
	uri, err := where.create(ctx)
	if err != nil {
		return err
	}
	fmt.Println("Writing to it, with the Secret of the user app")
	client, err := writer.Start(ctx, uri)
	if err != nil {
		return err
	}
	defer client.Stop()
	if err := client.Await(ctx, 200); err != nil {
		return err
	}
	client.TakeLongestGap()
	what, err := where.killPrimary(ctx)
	if err != nil {
		return err
	}
	fmt.Println(what)
	if err := client.Await(ctx, 200); err != nil {
		return err
	}
	client.Stop()
	lost, err := client.Lost(ctx)
	if err != nil {
		return err
	}
	fmt.Printf("\nWrites paused for %.2f s.\nAcknowledged rows: %d. Lost: %d.\n\n", client.TakeLongestGap().Seconds(),
		client.Acknowledged(), lost)
	if lost > 0 {
		return errors.New("acknowledged rows were lost")
	}
	return nil
}

func run(ctx context.Context, program string, args ...string) (string, error) {
	out, err := exec.CommandContext(ctx, program, args...).CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("%s %s: %w\n%s", program, strings.Join(args, " "), err, out)
	}
	return strings.TrimSpace(string(out)), nil
}
