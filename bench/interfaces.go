package main

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"time"
)

const (
	instructionsTarget, medianTimeTarget, linesTarget = 0.05, 0.08, 30
	sizes, warmingRounds                              = 11, 3
)

// A sweep is a function, and its calls from the smallest to the largest.
type sweep struct {
	name, source    string
	least, greatest float64
	query           string // with a verb for the size
	furnish         func(ctx context.Context, p *platform, size int) error
	prepare         func(context.Context, *platform) error
}

func sweeps() []sweep {
	return []sweep{
		{name: "matrix-python", source: "functions/matrix/python", query: "n=%d", least: 12, greatest: 70},
		{name: "matrix-node", source: "functions/matrix/node", query: "n=%d", least: 40, greatest: 160},
		{name: "matrix-go", source: "functions/matrix/go", query: "n=%d", least: 40, greatest: 240},
		{name: "dynamic-html", source: "functions/dynamic-html", query: "n=%d", least: 200, greatest: 20_000},
		{name: "pagerank", source: "functions/pagerank", query: "n=%d", least: 300, greatest: 6000},
		{name: "thumbnailer", source: "functions/thumbnailer", query: "key=photo-%d.jpg", least: 500, greatest: 1900, furnish: putPhotoOfWidth},
		{name: "compression", source: "functions/compression", query: "prefix=texts-%d/", least: 10_000, greatest: 300_000, furnish: putTextOfSize},
		{name: "uploader", source: "functions/uploader/python", query: "key=upload-%d.bin", least: 100_000, greatest: 4_000_000, furnish: putUploadOfSize},
		{name: "chain", source: "functions/chain/python", query: "items=%d", least: 10, greatest: 1000, prepare: deployChain},
	}
}

func (w sweep) size(i int) int {
	return int(w.least * math.Pow(w.greatest/w.least, float64(i)/(sizes-1)))
}

func putPhotoOfWidth(ctx context.Context, p *platform, width int) error {
	content, err := photograph(width, width*9/16)
	return cmp.Or(err, p.putObject(ctx, fmt.Sprintf("photo-%d.jpg", width), content))
}

// putTextOfSize draws words from the manual.
func putTextOfSize(ctx context.Context, p *platform, size int) error {
	manual, err := os.ReadFile("docs/format.md")
	words, random, text := bytes.Fields(manual), rand.New(rand.NewPCG(1, 1)), []byte{}
	for err == nil && len(text) < size {
		text = append(append(text, words[random.IntN(len(words))]...), ' ')
	}
	return cmp.Or(err, p.putObject(ctx, fmt.Sprintf("texts-%d/text", size), text))
}

func putUploadOfSize(ctx context.Context, p *platform, size int) error {
	content := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(content)
	return p.putObject(ctx, fmt.Sprintf("upload-%d.bin", size), content)
}

// interfaceWorkloads fit an interface to one deployment, and try it on another that gets the same sizes and those in between.
func (b *bench) interfaceWorkloads() (all []workload) {
	for _, w := range sweeps() {
		all = append(all, workload{name: "interface/" + w.name, rounds: 20, run: func(ctx context.Context, rounds int) (_ []row, err error) {
			if os.Geteuid() != 0 {
				return needsRoot, nil
			} else if err := b.open(b); err != nil {
				return nil, err
			}
			defer func() { err = errors.Join(err, b.platform.removeAll()) }()
			return w.run(ctx, b.platform, rounds)
		}})
	}
	return all
}

func (w sweep) run(ctx context.Context, p *platform, rounds int) (rows []row, err error) {
	names := [2]string{"fitted-" + w.name, "unseen-" + w.name}
	for i := 0; i < sizes && w.furnish != nil; i++ {
		err = cmp.Or(err, w.furnish(ctx, p, w.size(i)))
	}
	if w.prepare != nil {
		err = cmp.Or(err, w.prepare(ctx, p))
	}
	for _, name := range names {
		err = cmp.Or(err, p.deployBuilt(ctx, name, function{source: w.source}, "dispatcher", nil))
	}
	if err != nil {
		return nil, err
	}
	since, err := w.call(p, names, rounds)
	if err != nil {
		return nil, err
	}
	time.Sleep(p.store.settleTime())
	for _, metric := range []string{"instructions", "time"} {
		var derived struct {
			Program    string
			MeanError  float64
			NovelError *float64
		}
		var unseen []unseenCall
		_, err := p.store.run(ctx, func(line []byte) error { return json.Unmarshal(line, &derived) },
			"latency", names[0], "--since", since, "--metric", metric, "--json")
		if err == nil {
			_, err = p.store.run(ctx, decoding(func(c unseenCall) error {
				unseen = append(unseen, c)
				return nil
			}), "latency", names[1], "--since", since, "--metric", metric, "--samples")
		}
		if err = cmp.Or(err, predict(ctx, p.store.bench.python, derived.Program, unseen)); err != nil {
			return rows, err
		}
		progress("%s", derived.Program)
		for between, which := range []string{"at the fitted sizes", "at sizes in between"} {
			some := slices.DeleteFunc(slices.Clone(unseen), func(c unseenCall) bool { return c.Inputs["between"] != float64(between) })
			if metric == "time" {
				rows = append(rows, figure{"error in the median time, " + which, formatShare, medianTimeTarget}.row(meanError(mediansBySize(some))))
			} else {
				rows = append(rows, figure{"error in instructions, " + which, formatShare, instructionsTarget}.row(meanError(some)))
			}
		}
		stated := fmt.Sprintf("  its lines; it states %s for single calls", formatShare(derived.MeanError))
		if derived.NovelError != nil {
			stated += fmt.Sprintf(", and %s for new requests", formatShare(*derived.NovelError))
		}
		rows = append(rows, figure{stated, formatCount, linesTarget}.row(float64(strings.Count(derived.Program, "\n"))))
	}
	return rows, nil
}

// call makes each round in a new order, so that a slow spell of the machine hits all sizes alike. It returns when warming up was over.
func (w sweep) call(p *platform, names [2]string, rounds int) (since string, err error) {
	c, err := dial(p.address)
	if err != nil {
		return "", err
	}
	defer c.close()
	for round := range warmingRounds + rounds {
		if round == warmingRounds {
			since = time.Now().Format(time.RFC3339Nano)
		}
		for _, i := range rand.Perm(sizes + (sizes+1)/2) {
			name, place := names[1], i
			if i >= sizes {
				name, place = names[0], 2*(i-sizes)
			}
			// One parameter says whether the size is among the fitted ones. No function looks at it.
			request := "GET /function/%s?" + w.query + "&between=%d HTTP/1.1\r\nHost: localhost\r\n\r\n"
			if _, err := c.time(fmt.Appendf(nil, request, name, w.size(place), place%2)); err != nil {
				return "", err
			}
		}
	}
	return since, nil
}

type unseenCall struct {
	Inputs    map[string]any
	Cost      float64
	predicted float64
}

// predict runs an interface as a module.
func predict(ctx context.Context, python, program string, calls []unseenCall) error {
	const driver = "import json, sys\nmodule = {'__name__': 'interface'}\nexec(sys.argv[1], module)\n" +
		"for call in json.load(sys.stdin): print(module['latency'](**call['Inputs']))"
	inputs, _ := json.Marshal(calls)
	cmd := exec.CommandContext(ctx, python, "-c", driver, program)
	cmd.Stdin, cmd.Stderr = bytes.NewReader(inputs), os.Stderr
	output, err := cmd.Output()
	for i, number := range strings.Fields(string(output)) {
		if err == nil {
			calls[i].predicted, err = strconv.ParseFloat(number, 64)
		}
	}
	return err
}

func mediansBySize(calls []unseenCall) (medians []unseenCall) {
	costs, predictions := map[string][]float64{}, map[string][]float64{}
	for _, c := range calls {
		size := fmt.Sprint(c.Inputs["n"], c.Inputs["items"], c.Inputs["object_bytes"])
		costs[size], predictions[size] = append(costs[size], c.Cost), append(predictions[size], c.predicted)
	}
	for size := range costs {
		medians = append(medians, unseenCall{Cost: median(costs[size]), predicted: median(predictions[size])})
	}
	return medians
}

func meanError(calls []unseenCall) (sum float64) {
	for _, c := range calls {
		sum += math.Abs(c.predicted/c.Cost - 1)
	}
	return sum / float64(len(calls))
}

func formatShare(share float64) string { return fmt.Sprintf("%.1f%%", 100*share) }
