package webapp

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// reconciler never changes an object that it got from the cache, so the cache need not copy them.
type reconciler struct {
	client.Client
	// live reads from the API server.
	live client.Reader
}

func (r *reconciler) Reconcile(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
	var app WebApp
	if err := r.Get(ctx, request.NamespacedName, &app); err != nil {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	if app.DeletionTimestamp != nil {
		return ctrl.Result{}, nil
	}
	return ctrl.Result{}, r.reconcile(ctx, &app)
}

func (r *reconciler) reconcile(ctx context.Context, app *WebApp) error {
	var settings corev1.ConfigMap
	err := r.Get(ctx, client.ObjectKey{Namespace: app.Namespace, Name: app.Spec.Settings}, &settings)
	if apierrors.IsNotFound(err) {
		missing := metav1.Condition{Status: metav1.ConditionFalse, Reason: "NotFound", Message: err.Error()}
		return r.report(ctx, app, app.Status.ReadyReplicas, missing)
	} else if err != nil {
		return err
	}

	if _, err := ensure[corev1.ConfigMap](ctx, r, app, configMap{settings.Data}); err != nil {
		return err
	}
	if _, err := ensure[corev1.Service](ctx, r, app, service{app}); err != nil {
		return err
	}
	live, err := ensure[appsv1.Deployment](ctx, r, app, deployment{app})
	if err != nil {
		return err
	}

	readyReplicas := live.Status.ReadyReplicas
	ready := metav1.Condition{Status: metav1.ConditionTrue, Reason: "Available"}
	if readyReplicas < app.Spec.Replicas {
		message := fmt.Sprintf("%d of %d replicas are ready", readyReplicas, app.Spec.Replicas)
		ready = metav1.Condition{Status: metav1.ConditionFalse, Reason: "Progressing", Message: message}
	}
	return r.report(ctx, app, readyReplicas, ready)
}

// report writes the status, unless the WebApp has it already.
func (r *reconciler) report(ctx context.Context, app *WebApp, readyReplicas int32, ready metav1.Condition) error {
	ready.Type = "Ready"
	ready.ObservedGeneration = app.Generation
	status := Status{ReadyReplicas: readyReplicas, Conditions: slices.Clone(app.Status.Conditions)}
	if !meta.SetStatusCondition(&status.Conditions, ready) && readyReplicas == app.Status.ReadyReplicas {
		return nil
	}
	patch, err := json.Marshal(map[string]Status{"status": status})
	if err != nil {
		return err
	}
	reply := &WebApp{ObjectMeta: metav1.ObjectMeta{Namespace: app.Namespace, Name: app.Name}}
	return r.Status().Patch(ctx, reply, client.RawPatch(types.MergePatchType, patch))
}

// ensure creates or mends one child, and returns the live object. It sends nothing if the cached child is right.
func ensure[T any, P interface {
	*T
	client.Object
}](ctx context.Context, r *reconciler, app *WebApp, wanted child[P]) (P, error) {
	key := client.ObjectKeyFromObject(app)
	current := P(new(T))
	err := r.Get(ctx, key, current)
	if apierrors.IsNotFound(err) {
		created := P(new(T))
		if err := r.adopt(app, created); err != nil {
			return nil, err
		}
		wanted.set(created)
		if err := r.Create(ctx, created); !apierrors.IsAlreadyExists(err) {
			return created, err
		}
		// The child has lost its label, so a cache with a selector does not hold it.
		err = r.live.Get(ctx, key, current)
	}
	if err != nil {
		return nil, err
	}
	if metav1.IsControlledBy(current, app) && current.GetLabels()[appLabel] == app.Name && wanted.matches(current) {
		return current, nil
	}
	mended := current.DeepCopyObject().(P)
	if err := r.adopt(app, mended); err != nil {
		return nil, err
	}
	wanted.set(mended)
	return mended, r.Patch(ctx, mended, client.StrategicMergeFrom(current))
}

// adopt sets the metadata that all children share.
func (r *reconciler) adopt(app *WebApp, object client.Object) error {
	object.SetNamespace(app.Namespace)
	object.SetName(app.Name)
	object.SetLabels(labels.Merge(object.GetLabels(), labelsOf(app)))
	return ctrl.SetControllerReference(app, object, r.Scheme())
}
