// Godebugged prices a batch of orders, and then fails on the last. The query says how many.
package main

import (
	"encoding/json"
	"fmt"
	"log"
	"net"
	"net/http"
	"regexp"
	"strconv"
)

type item struct {
	SKU   string
	Count int
}

var sku = regexp.MustCompile(`sku-(\d+)`)

func price(items []item) (total int) {
	for _, each := range items {
		number, _ := strconv.Atoi(sku.FindStringSubmatch(each.SKU)[1])
		total += number * each.Count
	}
	return total
}

func handle(w http.ResponseWriter, r *http.Request) {
	defer func() { http.Error(w, fmt.Sprint(recover()), http.StatusInternalServerError) }()
	size, _ := strconv.Atoi(r.FormValue("size"))
	total := 0
	for number := range size {
		var items, parsed []item
		for i := range 40 {
			items = append(items, item{fmt.Sprint("sku-", number+i), i})
		}
		text, _ := json.Marshal(items)
		_ = json.Unmarshal(text, &parsed)
		total += price(parsed)
	}
	parts := len(r.FormValue("parts"))
	fmt.Fprint(w, total/parts)
}

func main() {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("listening on", listener.Addr())
	log.Fatal(http.Serve(listener, http.HandlerFunc(handle)))
}
