// Tests of the unmodified gohbase client, against the cluster whose ZooKeeper is in QUORUM.
package gohbasetest

import (
	"context"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/tsuna/gohbase"
	"github.com/tsuna/gohbase/filter"
	"github.com/tsuna/gohbase/hrpc"
)

var ctx = context.Background()

type option = func(hrpc.Call) error

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func expect(t *testing.T, expected, found any) {
	t.Helper()
	if expected != found {
		t.Errorf("expected %v, found %v", expected, found)
	}
}

// A table of three regions with the family f, which goes when the test ends.
type table struct {
	gohbase.Client
	name string
}

func newTable(t *testing.T, options ...gohbase.Option) table {
	admin, name := gohbase.NewAdminClient(os.Getenv("QUORUM")), []byte(t.Name())
	splits := hrpc.SplitKeys([][]byte{[]byte("c"), []byte("e")})
	check(admin.CreateTable(hrpc.NewCreateTable(ctx, name, map[string]map[string]string{"f": nil}, splits)))
	client := gohbase.NewClient(os.Getenv("QUORUM"), options...)
	t.Cleanup(func() {
		client.Close()
		check(admin.DisableTable(hrpc.NewDisableTable(ctx, name)))
		check(admin.DeleteTable(hrpc.NewDeleteTable(ctx, name)))
	})
	return table{client, t.Name()}
}

func cell(qualifier, value string) map[string]map[string][]byte {
	return map[string]map[string][]byte{"f": {qualifier: []byte(value)}}
}

func text(result *hrpc.Result) string {
	var cells []string
	for _, cell := range result.Cells {
		cells = append(cells, fmt.Sprintf("%s/%s=%s", cell.Row, cell.Qualifier, cell.Value))
	}
	return strings.Join(cells, " ")
}

func (t table) put(row, qualifier, value string, options ...option) {
	must(t.Put(must(hrpc.NewPutStr(ctx, t.name, row, cell(qualifier, value), options...))))
}

func (t table) get(row string, options ...option) string {
	return text(must(t.Get(must(hrpc.NewGetStr(ctx, t.name, row, options...)))))
}

func (t table) scan(start, stop string, options ...option) string {
	scanner := t.Scan(must(hrpc.NewScanRangeStr(ctx, t.name, start, stop, options...)))
	var rows []string
	for {
		result, err := scanner.Next()
		if err == io.EOF {
			return strings.Join(rows, ", ")
		}
		rows = append(rows, text(must(result, err)))
	}
}

func TestVersionsAndDeletes(t *testing.T) {
	table := newTable(t)
	for timestamp := uint64(1); timestamp <= 4; timestamp++ {
		table.put("a", "q", fmt.Sprint(timestamp), hrpc.TimestampUint64(timestamp))
	}
	expect(t, "a/q=4 a/q=3 a/q=2", table.get("a", hrpc.MaxVersions(9)))
	expect(t, "a/q=2", table.get("a", hrpc.TimeRangeUint64(1, 3)))
	must(table.Delete(must(hrpc.NewDelStr(ctx, table.name, "a", cell("q", ""), hrpc.DeleteOneVersion()))))
	expect(t, "a/q=3", table.get("a"))
	must(table.Delete(must(hrpc.NewDelStr(ctx, table.name, "a", nil))))
	expect(t, "", table.get("a"))

	_, err := table.Get(must(hrpc.NewGetStr(ctx, "missing", "a")))
	expect(t, gohbase.TableNotFound, err)
}

func TestCountersAndConditions(t *testing.T) {
	table := newTable(t)
	var writers sync.WaitGroup
	for range 50 {
		writers.Go(func() {
			must(table.Increment(must(hrpc.NewIncStrSingle(ctx, table.name, "n", "f", "q", 2))))
		})
	}
	writers.Wait()
	expect(t, int64(100), must(table.Increment(must(hrpc.NewIncStrSingle(ctx, table.name, "n", "f", "q", 0)))))

	putIf := func(old []byte) bool {
		return must(table.CheckAndPut(must(hrpc.NewPutStr(ctx, table.name, "a", cell("q", "x"))), "f", "q", old))
	}
	expect(t, true, putIf(nil))
	expect(t, false, putIf([]byte("other")))
	expect(t, "a/q=xy", text(must(table.Append(must(hrpc.NewAppStr(ctx, table.name, "a", cell("q", "y")))))))
}

func TestScansAndFilters(t *testing.T) {
	table := newTable(t)
	for _, row := range []string{"a1", "b2", "e1", "f2"} {
		table.put(row, "q", "1")
	}
	table.put("b2", "r", "2")
	expect(t, "a1/q=1, b2/q=1 b2/r=2, e1/q=1, f2/q=1", table.scan("", "", hrpc.MaxResultSize(1), hrpc.NumberOfRows(1)))
	expect(t, "e1/q=1, b2/q=1 b2/r=2", table.scan("f", "a1", hrpc.Reversed()))
	endsIn1 := filter.NewBytesBytesPair([]byte("?1"), []byte{1, 0})
	expect(t, "a1/q=1, e1/q=1", table.scan("", "", hrpc.Filters(filter.NewFuzzyRowFilter([]*filter.BytesBytesPair{endsIn1}))))
	ranges := []*filter.RowRange{filter.NewRowRange([]byte("f"), nil, true, false), filter.NewRowRange(nil, []byte("b"), true, false)}
	expect(t, "a1/q=1, f2/q=1", table.scan("", "", hrpc.Filters(filter.NewMultiRowRangeFilter(ranges))))
}

func TestCompressedCellBlocks(t *testing.T) {
	table, value := newTable(t, gohbase.CompressionCodec("snappy")), strings.Repeat("compressible ", 100_000)
	table.put("a", "q", value)
	expect(t, true, table.get("a") == "a/q="+value)
}

func TestAdministration(t *testing.T) {
	table, admin := newTable(t), gohbase.NewAdminClient(os.Getenv("QUORUM"))
	names := must(admin.ListTableNames(must(hrpc.NewListTableNames(ctx, hrpc.ListRegex("TestAdmin.*")))))
	expect(t, table.name, string(names[0].Qualifier))
	expect(t, 1, len(must(admin.ClusterStatus()).LiveServers))
}
