// Sleeps in two goroutines, and shows what else it was given.
package main

import (
	"fmt"
	"os"
	"time"
)

func main() {
	start := time.Now()
	done := make(chan string)
	go func() { time.Sleep(50 * time.Millisecond); done <- "woke" }()
	time.Sleep(200 * time.Millisecond)
	_, err := os.Open("/etc/passwd")
	fmt.Println(<-done, time.Since(start) >= 200*time.Millisecond, os.Args[1:], os.Getenv("A"), err)
	os.Exit(7)
}
