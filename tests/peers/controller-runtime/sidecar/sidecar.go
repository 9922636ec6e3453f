// Package sidecar is the webhook of examples/sidecar.
package sidecar

import (
	"context"
	"net"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/webhook"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"
)

const name = "sidecar"

type injector struct{}

func (injector) Default(_ context.Context, pod *corev1.Pod) error {
	isSidecar := func(container corev1.Container) bool { return container.Name == name }
	if !slices.ContainsFunc(pod.Spec.InitContainers, isSidecar) {
		always := corev1.ContainerRestartPolicyAlways
		sidecar := corev1.Container{Name: name, Image: "registry.k8s.io/pause:3.10", RestartPolicy: &always}
		pod.Spec.InitContainers = slices.Insert(pod.Spec.InitContainers, 0, sidecar)
	}
	return nil
}

// Serve answers reviews at wopf's path until the context ends. The folder has tls.crt and tls.key.
func Serve(ctx context.Context, address, folder string) error {
	host, portText, err := net.SplitHostPort(address)
	if err != nil {
		return err
	}
	port, err := strconv.Atoi(portText)
	if err != nil {
		return err
	}
	scheme := runtime.NewScheme()
	if err := corev1.AddToScheme(scheme); err != nil {
		return err
	}
	server := webhook.NewServer(webhook.Options{Host: host, Port: port, CertDir: folder})
	server.Register("/admit/sidecar/inject", admission.WithDefaulter[*corev1.Pod](scheme, injector{}))
	return server.Start(ctx)
}
